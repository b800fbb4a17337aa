// SPDX-License-Identifier: GPL-2.0-only
/*
 * Waiting on a queue. A module's entry lies in its own frame, where stores are not
 * checked, so the queue is given one of the runtime's instead. That entry is recorded
 * as a lock of the call, and unwinding ends the wait.
 */
#include "ringfence.h"

#include <linux/slab.h>
#include <linux/wait.h>

static void end_wait(unsigned long queue, unsigned long entry)
{
	finish_wait((struct wait_queue_head *)queue, (struct wait_queue_entry *)entry);
	kfree((void *)entry);
}

static struct wait_queue_entry *find_entry(struct wait_queue_head *queue)
{
	const struct rf_frame *frame = rf_frame();

	for (const struct rf_lock *held = frame->locks;
	     held < frame->locks + min_t(int, frame->lock_count, RF_MAX_LOCKS); held++)
		if (held->release == end_wait && held->lock == (unsigned long)queue)
			return (struct wait_queue_entry *)held->extra;
	return NULL;
}

static struct wait_queue_entry *entry_for(struct wait_queue_head *queue, unsigned int flags)
{
	struct rf_domain *domain = rf_frame_domain(rf_frame());
	struct wait_queue_entry *entry = find_entry(queue);

	if (entry)
		return entry;
	entry = kmalloc(sizeof(*entry), GFP_ATOMIC | __GFP_NOWARN);
	if (!entry)
		rf_out_of_memory(domain);
	init_wait_entry(entry, flags & WQ_FLAG_EXCLUSIVE);
	rf_lock(domain, end_wait, (unsigned long)queue, (unsigned long)entry);
	return entry;
}

void rf_finish_wait(struct wait_queue_head *queue, const struct wait_queue_entry *own)
{
	struct wait_queue_entry *entry = find_entry(queue);

	__set_current_state(TASK_RUNNING);
	if (rf_unlock(rf_frame_domain(rf_frame()), end_wait, (unsigned long)queue))
		end_wait((unsigned long)queue, (unsigned long)entry);
}
EXPORT_SYMBOL(rf_finish_wait);

void rf_prepare_to_wait(struct wait_queue_head *queue, const struct wait_queue_entry *own,
			int state)
{
	prepare_to_wait(queue, entry_for(queue, 0), state);
}
EXPORT_SYMBOL(rf_prepare_to_wait);

bool rf_prepare_to_wait_exclusive(struct wait_queue_head *queue,
				  const struct wait_queue_entry *own, int state)
{
	return prepare_to_wait_exclusive(queue, entry_for(queue, 0), state);
}
EXPORT_SYMBOL(rf_prepare_to_wait_exclusive);

long rf_prepare_to_wait_event(struct wait_queue_head *queue, const struct wait_queue_entry *own,
			      int state)
{
	long error = prepare_to_wait_event(queue, entry_for(queue, own->flags), state);

	/* A signal ends the wait, and the module then need not finish it. */
	if (error)
		rf_finish_wait(queue, own);
	return error;
}
EXPORT_SYMBOL(rf_prepare_to_wait_event);
