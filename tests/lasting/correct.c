// SPDX-License-Identifier: GPL-2.0-only
/* Does the like of the others correctly, and fails a check if work on its stack is late. */
#include "deed.h"

#include <linux/delay.h>
#include <linux/workqueue.h>

struct errand {
	struct work_struct work;
	bool done;
};

static void run_errand(struct work_struct *work)
{
	msleep(20);
	container_of(work, struct errand, work)->done = true;
}

static void deed(void)
{
	static struct debugfs_blob_wrapper blob = { .data = "blob", .size = 4 };
	struct dentry *top = debugfs_create_dir(KBUILD_MODNAME, NULL);
	struct errand errand = {};

	debugfs_remove(debugfs_create_blob("blob", 0400, top, &blob));
	debugfs_remove(top);

	INIT_WORK_ONSTACK(&errand.work, run_errand);
	queue_work(system_wq, &errand.work);
	if (!READ_ONCE(errand.done))
		panic("the work can still be changed");
	flush_work(&errand.work);
}
