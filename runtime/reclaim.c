// SPDX-License-Identifier: GPL-2.0-only
/*
 * Gives back pages of shadow that have become empty. Modules write the shadow with no lock, so the
 * machine is stopped while a batch is looked at once more and unmapped. That is worth it only for
 * pages that have lain idle, and only for a good many.
 */
#include "ringfence.h"

#include <linux/stop_machine.h>

#define LEAST 16
#define BATCH 256
/* The memory that one page describes. */
#define SPAN (8 * PAGE_SIZE)

static struct batch {
	unsigned int count;
	/* Of the memory; zero once it is ruled out. */
	unsigned long addresses[BATCH];
	void *pages[BATCH];
	atomic_t arrived;
	bool unmapped;
} batch;

/* A function clears its tags as it ends, even if they have been revoked, and must not fault. */
static void spare_stack(unsigned long stack)
{
	for (unsigned int i = 0; i < batch.count; i++)
		if (batch.addresses[i] < stack + THREAD_SIZE && stack < batch.addresses[i] + SPAN)
			batch.addresses[i] = 0;
}

/* Runs on every CPU. */
static int unmap_batch(void *unused)
{
	if (atomic_inc_return(&batch.arrived) == 1) {
		rf_calls_each_stack(spare_stack);
		for (unsigned int i = 0; i < batch.count; i++)
			batch.pages[i] = batch.addresses[i] ?
						 rf_shadow_unmap(rf_shadow(batch.addresses[i])) : NULL;
		/* Pairs with the wait below. */
		smp_store_release(&batch.unmapped, true);
	}
	smp_cond_load_acquire(&batch.unmapped, VAL);
	rf_shadow_flush(NULL);
	return 0;
}

static void give_back(void)
{
	atomic_set(&batch.arrived, 0);
	batch.unmapped = false;
	if (batch.count >= LEAST && !stop_machine(unmap_batch, NULL, cpu_online_mask))
		for (unsigned int i = 0; i < batch.count; i++)
			rf_shadow_free(batch.pages[i]);
	batch.count = 0;
}

static void consider(const u8 *page, unsigned long address, void *unused)
{
	if (rf_shadow_was_written(rf_shadow(address)) || memchr_inv(page, 0, PAGE_SIZE))
		return;
	batch.addresses[batch.count++] = address;
	if (batch.count == BATCH)
		give_back();
}

/* Needs the domains' mutex. */
void rf_reclaim(void)
{
	rf_shadow_each(consider, NULL);
	give_back();
}
