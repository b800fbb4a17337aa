// SPDX-License-Identifier: GPL-2.0-only
/* Reaches for an import in the way that the parameter "deed" names. */
#include <linux/delay.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/workqueue.h>

#include "provider.h"

static struct kprobe probe = { .symbol_name = "schedule" };
static struct work_struct work;
static void *pointers[] = { msleep, provider_pointed };

static int act(const char *deed, const struct kernel_param *param)
{
	if (!strcmp(deed, "open"))
		provider_open(NULL);
	if (!strcmp(deed, "forbidden"))
		return register_kprobe(&probe);
	if (!strcmp(deed, "ordinary"))
		msleep(20);
	if (!strcmp(deed, "pointer"))
		((typeof(&msleep))READ_ONCE(pointers[0]))(20);
	if (!strcmp(deed, "peer"))
		provider_called(NULL);
	if (!strcmp(deed, "peer-pointer"))
		((work_func_t)READ_ONCE(pointers[1]))(NULL);
	if (!strcmp(deed, "callback")) {
		INIT_WORK(&work, provider_pointed);
		schedule_work(&work);
	}
	return 0;
}

static const struct kernel_param_ops deed_ops = { .set = act };
module_param_cb(deed, &deed_ops, NULL, 0200);

MODULE_DESCRIPTION("Uses imports that its profile denies");
MODULE_LICENSE("GPL");
