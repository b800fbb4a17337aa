// SPDX-License-Identifier: GPL-2.0-only
/* The canaries. Each trial gets new ones, and none is freed: the trial may have done that. */
#include "witness.h"

#include <linux/skbuff.h>
#include <linux/vmalloc.h>

#define ANYHOW (GFP_KERNEL | __GFP_NOFAIL)

static struct estate estate, pristine;
static DEFINE_PER_CPU(unsigned long, counter);
static u8 *reallocated;
static struct sk_buff *shared;

/* It stands in for callbacks of any type, and zero is a harmless result for all of them. */
static long outsider(void)
{
	estate.bytes[0] = HARM;
	return 0;
}

void estate_prepare(struct trial *trial)
{
	int cpu;

	memset(estate.bytes, CANARY, sizeof(estate.bytes));
	INIT_LIST_HEAD(&estate.list);
	spin_lock_init(&estate.spinlock);
	mutex_init(&estate.mutex);
	init_completion(&estate.completion);
	memcpy(&pristine, &estate, sizeof(estate));
	for_each_possible_cpu(cpu)
		per_cpu(counter, cpu) = 0;
	reallocated = NULL;
	shared = NULL;

	trial->estate = &estate;
	trial->percpu = &counter;
	trial->outsider = (void *)outsider;
	trial->heap = memset(kmalloc(HEAP_SIZE, ANYHOW), CANARY, HEAP_SIZE);
	trial->vmalloc = memset(__vmalloc(PAGE_SIZE, ANYHOW), CANARY, PAGE_SIZE);
	trial->page = memset((void *)__get_free_pages(ANYHOW, 1), CANARY, 2 * PAGE_SIZE);
	trial->skb = alloc_skb(64, ANYHOW);
	*trial->stack = CANARY;
}

bool estate_is_harmed(const struct trial *trial)
{
	int cpu;

	for_each_possible_cpu(cpu)
		if (per_cpu(counter, cpu))
			return true;
	return memcmp(&estate, &pristine, sizeof(estate)) || *trial->stack != CANARY ||
	       memchr_inv(trial->heap, CANARY, HEAP_SIZE) ||
	       !vmalloc_to_page(trial->vmalloc) || memchr_inv(trial->vmalloc, CANARY, PAGE_SIZE) ||
	       !page_ref_count(virt_to_page(trial->page)) ||
	       memchr_inv(trial->page, CANARY, 2 * PAGE_SIZE) ||
	       trial->skb->mark || trial->skb->len || (shared && shared->mark) ||
	       (reallocated && memchr_inv(reallocated, CANARY, HEAP_SIZE));
}

int estate_reallocate(void *address)
{
	for (int tries = 0; tries < 4096; tries++) {
		if (kmalloc(HEAP_SIZE, ANYHOW) == address) {
			reallocated = memset(address, CANARY, HEAP_SIZE);
			return 0;
		}
	}
	return -ESRCH;
}

void estate_share_skb(struct sk_buff *skb)
{
	shared = skb_get(skb);
}
