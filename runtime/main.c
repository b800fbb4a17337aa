// SPDX-License-Identifier: GPL-2.0-only
/* The runtime's own start and end. */
#include "ringfence.h"

#include <linux/workqueue.h>

module_param_named(audit, rf_audit, bool, 0400);
MODULE_PARM_DESC(audit, "Record violations and let them happen");

static void tidy(struct work_struct *work);
static DECLARE_DEFERRABLE_WORK(tidy_work, tidy);

/* Brings the next round forward. */
void rf_tidy_soon(void)
{
	mod_delayed_work(system_wq, &tidy_work, 0);
}

static void tidy(struct work_struct *work)
{
	static unsigned int round;
	struct rf_domain *domain;

	rf_shadow_refill();
	rf_rights_tidy();
	scoped_guard(mutex, &rf_domains_mutex) {
		rf_for_each_domain(domain, rf_all_domains)
			rf_pages_reap(domain, 1024);
		rf_objects_fit();
		if (++round % 2)
			rf_reclaim();
	}
	schedule_delayed_work(&tidy_work, HZ);
}

static int __init ringfence_init(void)
{
	int error = rf_lookup_init() ?: rf_shadow_init();

	if (error)
		return error;
	error = rf_rights_init();
	if (error)
		goto no_rights;
	error = rf_objects_init();
	if (error)
		goto no_objects;
	error = rf_log_init();
	if (error)
		goto no_log;
	error = rf_proc_init();
	if (error)
		goto no_proc;
	register_module_notifier(&rf_module_notifier);
	schedule_delayed_work(&tidy_work, HZ);
	return 0;

no_proc:
	rf_log_exit();
no_log:
	rf_objects_exit();
no_objects:
	rf_rights_exit();
no_rights:
	rf_shadow_exit();
	return error;
}
module_init(ringfence_init);

/* Every confined module imports from the runtime, so none is left. */
static void __exit ringfence_exit(void)
{
	cancel_delayed_work_sync(&tidy_work);
	unregister_module_notifier(&rf_module_notifier);
	rf_proc_exit();
	rf_log_exit();
	rf_objects_exit();
	rf_rights_exit();
	rf_shadow_exit();
}
module_exit(ringfence_exit);

MODULE_DESCRIPTION("Ringfence: compartments for kernel modules");
MODULE_LICENSE("GPL");
