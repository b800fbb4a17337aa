// SPDX-License-Identifier: GPL-2.0-only
/*
 * The claims that no code stands for. A page of memory has a sheet for each party that has such
 * claims in it, sorted by party. A granule's column counts only while its code is RF_SPILLED:
 * all of it is written before that, and nothing clears it afterwards.
 */
#include "rights.h"

#include <linux/slab.h>
#include <linux/xarray.h>

#define ATOMIC (GFP_ATOMIC | __GFP_NOWARN)

struct sheet {
	struct sheet __rcu *next;
	struct rcu_head rcu;
	unsigned int party;
	u8 masks[RF_PAGE_GRANULES];
};

static DEFINE_XARRAY_FLAGS(pages, XA_FLAGS_LOCK_IRQ);
static struct kmem_cache *sheet_cache;
static atomic_long_t sheet_count;

static unsigned long index_of(unsigned long address)
{
	return (address - rf_shadow_floor) >> PAGE_SHIFT;
}

static unsigned int column_of(unsigned long address)
{
	return address % PAGE_SIZE / 8;
}

static struct sheet *after(const struct sheet *previous, unsigned long address)
{
	return previous ? rcu_dereference_raw(previous->next) : xa_load(&pages, index_of(address));
}

static bool put_after(struct sheet *previous, unsigned long address, struct sheet *sheet)
{
	if (!previous)
		return !xa_is_err(xa_store(&pages, index_of(address), sheet, ATOMIC));
	rcu_assign_pointer(previous->next, sheet);
	return true;
}

#define for_each_sheet(sheet, first) \
	for (struct sheet *sheet = (first); sheet; sheet = rcu_dereference_raw(sheet->next))

/* Gives the claims to a granule, and how many of the granules from there have the same. */
unsigned int rf_spill_load(unsigned long address, unsigned int granules, struct rf_claims *claims)
{
	claims->count = 0;
	for_each_sheet(sheet, after(NULL, address)) {
		const u8 *masks = sheet->masks + column_of(address);

		granules = rf_same_bytes(masks, *masks, granules);
		if (*masks)
			claims->at[claims->count++] = rf_claim(sheet->party, *masks);
	}
	return granules;
}

static struct sheet *insert(struct sheet *previous, unsigned long address, unsigned int party)
{
	struct sheet *sheet = kmem_cache_zalloc(sheet_cache, ATOMIC);

	if (!sheet)
		return NULL;
	sheet->party = party;
	RCU_INIT_POINTER(sheet->next, after(previous, address));
	if (!put_after(previous, address, sheet)) {
		kmem_cache_free(sheet_cache, sheet);
		return NULL;
	}
	atomic_long_inc(&sheet_count);
	return sheet;
}

/* False if some claims were lost for want of memory. */
bool rf_spill_store(unsigned long address, unsigned int granules, const struct rf_claims *claims)
{
	struct sheet *previous = NULL, *next = after(NULL, address);
	unsigned int column = column_of(address), kept = 0;

	for (unsigned int i = 0; i < claims->count; i++) {
		unsigned int party = rf_party_in(claims->at[i]);
		struct sheet *sheet;

		while (next && next->party < party) {
			previous = next;
			next = after(previous, address);
		}
		sheet = next && next->party == party ? next : insert(previous, address, party);
		if (!sheet)
			continue;
		memset(sheet->masks + column, rf_mask_in(claims->at[i]), granules);
		kept++;
		previous = sheet;
		next = after(previous, address);
	}
	/* Only now, so that a right that changes its title is never missing. */
	const u32 *claim = claims->at, *end = claim + claims->count;

	for_each_sheet(sheet, after(NULL, address)) {
		while (claim < end && rf_party_in(*claim) < sheet->party)
			claim++;
		if (claim == end || rf_party_in(*claim) != sheet->party)
			memset(sheet->masks + column, 0, granules);
	}
	return kept == claims->count;
}

/*
 * How many bytes from the start, in its page and in spilled granules, may be used. The caller has
 * seen that the first is spilled. If it no longer is, its column still says what was true then.
 */
unsigned long rf_spill_run(const unsigned long *stands_for, enum rf_access access,
			   unsigned long start, unsigned long size)
{
	unsigned long at = start;
	struct sheet *first;

	size = min(size, PAGE_SIZE - start % PAGE_SIZE);
	guard(rcu)();
	first = after(NULL, start);
	while (at - start < size && (at == start || READ_ONCE(*rf_shadow(at)) == RF_SPILLED)) {
		unsigned int run;
		u8 mask = 0;

		for_each_sheet(sheet, first) {
			u8 bytes = READ_ONCE(sheet->masks[column_of(at)]);

			if (bytes && rf_party_serves(sheet->party, stands_for, access))
				mask |= bytes;
			if (mask == RF_WHOLE)
				break;
		}
		run = ffz(mask >> at % 8);
		at += run;
		if (!run || at % 8)
			break;
	}
	return at - start;
}

static void free_sheet(struct rcu_head *rcu)
{
	kmem_cache_free(sheet_cache, container_of(rcu, struct sheet, rcu));
	atomic_long_dec(&sheet_count);
}

static bool in_use(const struct sheet *sheet, const u8 *shadow)
{
	for (unsigned int column = 0; column < RF_PAGE_GRANULES; column++) {
		if (!sheet->masks[column])
			column += rf_same_bytes(sheet->masks + column, 0,
						RF_PAGE_GRANULES - column) - 1;
		else if (READ_ONCE(shadow[column]) == RF_SPILLED)
			return true;
	}
	return false;
}

/* Frees the sheets of a page that no granule needs. */
void rf_spill_trim(unsigned long address)
{
	struct sheet *previous = NULL, *sheet;

	while ((sheet = after(previous, address))) {
		if (in_use(sheet, rf_shadow(address)) ||
		    !put_after(previous, address, after(sheet, address)))
			previous = sheet;
		else
			call_rcu(&sheet->rcu, free_sheet);
	}
}

/* Finds the first page that has sheets, from an address on. */
bool rf_spill_next(unsigned long *address)
{
	unsigned long index = index_of(*address);

	if (*address < rf_shadow_floor || !xa_find(&pages, &index, ULONG_MAX, XA_PRESENT))
		return false;
	*address = rf_shadow_floor + (index << PAGE_SHIFT);
	return true;
}

unsigned long rf_spill_bytes(void)
{
	return atomic_long_read(&sheet_count) * sizeof(struct sheet);
}

int rf_spill_init(void)
{
	sheet_cache = kmem_cache_create("rf_sheet", sizeof(struct sheet), 0, 0, NULL);
	return sheet_cache ? 0 : -ENOMEM;
}

/* No sheet may be left but those that wait for a grace period. */
void rf_spill_exit(void)
{
	rcu_barrier();
	kmem_cache_destroy(sheet_cache);
}
