// SPDX-License-Identifier: GPL-2.0-only
/*
 * The locks that modules hold, so that unwinding can release them. A call's first few are
 * in its frame. The rest, and those that outlast a call, are on one list.
 */
#include "ringfence.h"

#include <linux/slab.h>

struct listed_lock {
	struct list_head list;
	struct rf_domain *domain;
	/* NULL once its call has returned. */
	struct rf_frame *frame;
	struct rf_lock held;
};

static DEFINE_RAW_SPINLOCK(list_lock);
/* Newest first. */
static LIST_HEAD(listed);

static bool enlist(struct rf_domain *domain, struct rf_frame *frame, struct rf_lock held)
{
	struct listed_lock *entry = kmalloc(sizeof(*entry), GFP_ATOMIC | __GFP_NOWARN);
	unsigned long flags;

	if (!entry)
		return false;
	*entry = (struct listed_lock){ .domain = domain, .frame = frame, .held = held };
	raw_spin_lock_irqsave(&list_lock, flags);
	list_add(&entry->list, &listed);
	raw_spin_unlock_irqrestore(&list_lock, flags);
	return true;
}

/* Removes one of a frame's, or one with no frame of the domain's kin. With no `release`, any. */
static bool unlist(struct rf_domain *domain, struct rf_frame *frame, struct rf_lock *held)
{
	struct listed_lock *entry, *found = NULL;
	unsigned long flags;

	raw_spin_lock_irqsave(&list_lock, flags);
	list_for_each_entry(entry, &listed, list) {
		if (entry->frame != frame)
			continue;
		if (held->release ? entry->held.release == held->release &&
					    entry->held.lock == held->lock &&
					    rf_is_kin(domain, entry->domain) :
				    entry->domain == domain) {
			found = entry;
			*held = entry->held;
			list_del(&entry->list);
			break;
		}
	}
	raw_spin_unlock_irqrestore(&list_lock, flags);
	kfree(found);
	return found;
}

static __always_inline bool push(struct rf_frame *frame, struct rf_lock held)
{
	if (likely(frame->lock_count < RF_MAX_LOCKS))
		frame->locks[frame->lock_count] = held;
	else if (frame->lock_count == U16_MAX || !enlist(rf_frame_domain(frame), frame, held))
		return false;
	frame->lock_count++;
	return true;
}

static struct rf_lock pop(struct rf_frame *frame)
{
	struct rf_lock held = {};

	if (--frame->lock_count < RF_MAX_LOCKS)
		return frame->locks[frame->lock_count];
	unlist(rf_frame_domain(frame), frame, &held);
	return held;
}

static noinline void __noreturn cannot_record(struct rf_domain *domain, struct rf_lock held)
{
	held.release(held.lock, held.extra);
	rf_out_of_memory(domain);
}

void rf_lock(struct rf_domain *domain, rf_release_t release, unsigned long lock,
	     unsigned long extra)
{
	if (unlikely(!push(rf_frame(), (struct rf_lock){ release, lock, extra })))
		cannot_record(domain, (struct rf_lock){ release, lock, extra });
}
EXPORT_SYMBOL(rf_lock);

static bool remove_from(struct rf_frame *frame, rf_release_t release, unsigned long lock)
{
	struct rf_lock held = { release, lock };

	for (int i = min_t(int, frame->lock_count, RF_MAX_LOCKS) - 1; i >= 0; i--) {
		if (frame->locks[i].lock != lock || frame->locks[i].release != release)
			continue;
		held = pop(frame);
		if (i < frame->lock_count)
			frame->locks[i] = held;
		return true;
	}
	if (frame->lock_count <= RF_MAX_LOCKS || !unlist(rf_frame_domain(frame), frame, &held))
		return false;
	frame->lock_count--;
	return true;
}

/* The lock may be that of a module further out in the same task, or one that was kept. */
static noinline bool remove_slowly(struct rf_domain *domain, rf_release_t release,
				   unsigned long lock)
{
	struct rf_lock held = { release, lock };
	struct rf_frame *frame = rf_frame();

	do {
		if (rf_is_kin(domain, rf_frame_domain(frame)) && remove_from(frame, release, lock))
			return true;
		frame = frame->outer;
	} while (frame && !((frame->preempt ^ preempt_count()) &
			    (NMI_MASK | HARDIRQ_MASK | SOFTIRQ_OFFSET)));
	return unlist(domain, NULL, &held);
}

unsigned long rf_unlock(struct rf_domain *domain, rf_release_t release, unsigned long lock)
{
	struct rf_frame *frame = rf_frame();
	unsigned int last = frame->lock_count - 1;

	if (unlikely(last >= RF_MAX_LOCKS || frame->locks[last].lock != lock ||
		     frame->locks[last].release != release))
		return remove_slowly(domain, release, lock);
	frame->lock_count = last;
	return true;
}
EXPORT_SYMBOL(rf_unlock);

void rf_release_locks(struct rf_frame *frame)
{
	while (frame->lock_count) {
		struct rf_lock held = pop(frame);

		held.release(held.lock, held.extra);
	}
}

/* The call is one that may end with other locks than it began with. */
void rf_keep_locks(struct rf_domain *domain)
{
	struct rf_frame *frame = rf_frame();

	while (frame->lock_count) {
		struct rf_lock held = pop(frame);

		if (!enlist(domain, NULL, held))
			cannot_record(domain, held);
	}
	frame->preempt = preempt_count();
	frame->flags = arch_local_save_flags();
}
EXPORT_SYMBOL(rf_keep_locks);

/* Only their holder could release them, and its memory is going or gone. */
void rf_locks_forget(struct rf_domain *domain)
{
	struct rf_lock held = {};

	while (unlist(domain, NULL, &held))
		held.release = NULL;
}

/* The gate found something changed that a call must leave as it was. */
void rf_unbalanced(struct rf_domain *domain)
{
	struct rf_frame *frame = rf_frame();

	/* A module answers for what another leaves it with, at its own return. */
	while (rf_caller()) {
		struct rf_lock held;

		if (!frame->lock_count)
			return;
		held = pop(frame);
		if (!push(frame->outer, held))
			cannot_record(domain, held);
	}
	if (frame->lock_count)
		rf_violation(domain, RF_STATE, frame->locks[0].lock, 0,
			     "returned with a lock held (it is released by %ps)",
			     frame->locks[0].release);
	else
		rf_violation(domain, RF_STATE, 0, 0,
			     "returned with interrupts or preemption not as it found them");
	/* In audit mode. The list must not name a frame that has ended. */
	rf_keep_locks(domain);
}
EXPORT_SYMBOL(rf_unbalanced);
