// SPDX-License-Identifier: GPL-2.0-only
/* What contracts need, and the kernel has only inline. */
#include "compat.h"

#include <linux/blk-mq.h>
#include <linux/scatterlist.h>
#include <linux/sched/task.h>
#include <linux/skbuff.h>
#include <linux/uaccess.h>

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

unsigned long rf_cpus(void)
{
	return nr_cpu_ids;
}
EXPORT_SYMBOL(rf_cpus);

unsigned long rf_nodes(void)
{
	return nr_node_ids;
}
EXPORT_SYMBOL(rf_nodes);

unsigned long rf_header_cloned(const struct sk_buff *skb)
{
	return skb_header_cloned(skb);
}
EXPORT_SYMBOL(rf_header_cloned);

/* Does nothing to read-only memory. */
void rf_put(void *address, unsigned long value, unsigned long size)
{
	if (size == 8)
		__put_kernel_nofault(address, &value, u64, out);
	else if (size == 4)
		__put_kernel_nofault(address, &value, u32, out);
	else if (size == 2)
		__put_kernel_nofault(address, &value, u16, out);
	else
		__put_kernel_nofault(address, &value, u8, out);
out:
	return;
}
EXPORT_SYMBOL(rf_put);

/* Copies nothing from memory that cannot be read. */
void rf_copy(void *to, const void *from, unsigned long size)
{
	copy_from_kernel_nofault(to, from, size);
}
EXPORT_SYMBOL(rf_copy);

unsigned long rf_stopped(struct rf_domain *domain)
{
	return !READ_ONCE(domain->desc->running);
}
EXPORT_SYMBOL(rf_stopped);

void rf_await_drain(struct rf_domain *domain)
{
	flush_work(&domain->drain);
}
EXPORT_SYMBOL(rf_await_drain);

unsigned long rf_is_ours(struct rf_domain *domain, unsigned long function)
{
	return !!rf_stub_slot(domain, function);
}
EXPORT_SYMBOL(rf_is_ours);

unsigned long rf_is_running(struct rf_domain *domain, unsigned long function)
{
	const struct rf_frame *frame = rf_frame();

	/* A hook has a frame of its own. */
	while (frame && !frame->slot)
		frame = frame->outer;
	return function && frame && rf_stub_slot(domain, function) == frame->slot;
}
EXPORT_SYMBOL(rf_is_running);

/* The module could change its own batch after the check. It cannot reach this one. */
void rf_end_batch(struct request *first, unsigned long timed)
{
	struct io_comp_batch batch = { .need_ts = timed };

	rf_first_request(&batch) = first;
	blk_mq_end_request_batch(&batch);
}
EXPORT_SYMBOL(rf_end_batch);

/* A scatter list from the kernel's reserves, none of whose links the module can write. */
struct scatterlist *rf_new_chain(unsigned long count)
{
	struct sg_table table = {};

	return sg_alloc_table_chained(&table, count, NULL, 0) ? NULL : table.sgl;
}
EXPORT_SYMBOL(rf_new_chain);

void rf_free_chain(struct scatterlist *list, unsigned long count)
{
	struct sg_table table = { .sgl = list, .orig_nents = count };

	sg_free_table_chained(&table, 0);
}
EXPORT_SYMBOL(rf_free_chain);

/* As the kernel does when it is short of memory. It then keeps no pointer to the domain. */
u64 rf_async_now(void (*function)(void *data, u64 cookie), void *data, int node,
		 struct async_domain *domain)
{
	function(data, 0);
	return 0;
}
EXPORT_SYMBOL(rf_async_now);
