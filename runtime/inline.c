// SPDX-License-Identifier: GPL-2.0-only
/* What contracts need, and the kernel has only inline. */
#include "ringfence.h"

#include <linux/sched/task.h>
#include <linux/skbuff.h>
#include <linux/wait.h>

struct task_struct *rf_current(void)
{
	return current;
}
EXPORT_SYMBOL(rf_current);

struct task_struct *rf_pin_task(struct task_struct *task)
{
	return get_task_struct(task);
}
EXPORT_SYMBOL(rf_pin_task);

void rf_unpin_task(struct task_struct *task)
{
	put_task_struct(task);
}
EXPORT_SYMBOL(rf_unpin_task);

unsigned long rf_is_wake_function(const void *function)
{
	return function == autoremove_wake_function;
}
EXPORT_SYMBOL(rf_is_wake_function);

unsigned long rf_cpus(void)
{
	return nr_cpu_ids;
}
EXPORT_SYMBOL(rf_cpus);

unsigned long rf_header_cloned(const struct sk_buff *skb)
{
	return skb_header_cloned(skb);
}
EXPORT_SYMBOL(rf_header_cloned);
