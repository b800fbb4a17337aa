// SPDX-License-Identifier: GPL-2.0-only
/*
 * Applies a rule to the claims on a range of memory: one page at a time, and in it one run of
 * like granules at a time. The outcome replaces only the code that the rule saw, so nothing that
 * follows from a right can be written after the memory has been freed.
 */
#include "rights.h"

#include <linux/percpu.h>

#define LOCKS 64

static struct {
	raw_spinlock_t lock;
} ____cacheline_aligned_in_smp locks[LOCKS];

static struct rf_claims __percpu *scratch;

static raw_spinlock_t *lock_for(unsigned long address)
{
	return &locks[(address >> PAGE_SHIFT) % LOCKS].lock;
}

/* Gives how many of the granules have the same claims as the first. */
static unsigned int load(struct rf_claims *claims, u8 code, unsigned long address,
			 unsigned int granules)
{
	struct rf_frame *local;

	granules = rf_same_bytes(rf_shadow(address), code, granules);
	claims->count = 0;
	if (code == RF_SPILLED)
		return rf_spill_load(address, granules, claims);
	for (const u32 *claim = rf_meanings[code]; *claim; claim++)
		claims->at[claims->count++] = *claim;
	local = code == RF_LOCAL ? rf_frame_around(address) : NULL;
	if (local)
		rf_claims_add(claims, rf_own_party(rf_frame_domain(local)), RF_WHOLE);
	return granules;
}

/* Gives how many bytes it changed before it met one that another CPU had. */
static unsigned int swap_codes(u8 *shadow, u8 old, u8 new, unsigned int count)
{
	unsigned int done = 0;

	while (done < count) {
		u8 *at = shadow + done;
		u64 word = old * RF_EACH_BYTE;

		if (!((unsigned long)at % 8) && count - done >= 8 &&
		    cmpxchg((u64 *)at, word, new * RF_EACH_BYTE) == word)
			done += 8;
		else if (cmpxchg(at, old, new) == old)
			done++;
		else
			break;
	}
	return done;
}

struct edit {
	rf_rule_t rule;
	void *data;
	bool commit;
	/* Set when memory ran out. The edit goes on, since it may be taking rights away. */
	bool starved;
};

/* Gives how many granules it has dealt with, or the rule's refusal. */
static int edit_run(struct edit *edit, unsigned long address, unsigned int granules, u8 mask)
{
	struct rf_claims *claims = this_cpu_ptr(scratch);
	u8 *shadow = rf_shadow(address), old = READ_ONCE(*shadow), new;
	int error;

	granules = load(claims, old, address, granules);
	rf_claims_settle(claims);
	error = edit->rule(claims, mask, edit->data);
	if (error || !edit->commit || !granules)
		return error ?: granules;
	/* The rule may have named a principal that is leaving. */
	rf_claims_settle(claims);
	new = rf_code_for(claims);
	if (new == RF_SPILLED && !rf_spill_store(address, granules, claims))
		edit->starved = true;
	if (new == old)
		return granules;
	/* Where nothing is carried over, there is nothing that a free could have ended. */
	if (mask != RF_WHOLE || (old && new))
		return swap_codes(shadow, old, new, granules);
	rf_shadow_try_fill(shadow, new * RF_EACH_BYTE, granules);
	return granules;
}

static int edit_page(struct edit *edit, unsigned long at, unsigned long size)
{
	raw_spinlock_t *lock = lock_for(at);
	unsigned long flags;
	int done = 0;

	/* With interrupts off, what is backed stays so. */
	raw_spin_lock_irqsave(lock, flags);
	while (unlikely(edit->commit && !rf_shadow_is_backed(rf_shadow(at)))) {
		raw_spin_unlock_irqrestore(lock, flags);
		if (!rf_shadow_back(rf_shadow(at), 1)) {
			edit->starved = true;
			return 0;
		}
		raw_spin_lock_irqsave(lock, flags);
	}
	if (!edit->commit)
		rf_shadow_refresh(rf_shadow(at));
	while (size && done >= 0) {
		unsigned long bytes = min(8 - at % 8, size);

		done = edit_run(edit, at, bytes == 8 ? size / 8 : 1, GENMASK(bytes - 1, 0) << at % 8);
		at += done * bytes;
		size -= done * bytes;
	}
	raw_spin_unlock_irqrestore(lock, flags);
	return min(done, 0);
}

static int edit_range(struct edit *edit, unsigned long start, unsigned long size)
{
	if (size && !rf_is_shadowed(start, size))
		return -EINVAL;
	while (size) {
		unsigned long part = min(size, PAGE_SIZE - start % PAGE_SIZE);
		int error = edit_page(edit, start, part);

		if (error)
			return error;
		start += part;
		size -= part;
	}
	return edit->starved ? -ENOMEM : 0;
}

/* Stops at the rule's first refusal. */
int rf_rights_edit(unsigned long start, unsigned long size, rf_rule_t rule, void *data)
{
	return edit_range(&(struct edit){ .rule = rule, .data = data, .commit = true }, start, size);
}

/* The same, and changes nothing. */
int rf_rights_try(unsigned long start, unsigned long size, rf_rule_t rule, void *data)
{
	return edit_range(&(struct edit){ .rule = rule, .data = data }, start, size);
}

static int keep(struct rf_claims *claims, u8 mask, void *data)
{
	return 0;
}

static void purge_page(const u8 *shadow, unsigned long address, void *gone)
{
	for (unsigned int at = 0, run; at < PAGE_SIZE; at += run) {
		u8 code = READ_ONCE(shadow[at]);

		run = rf_same_bytes(shadow + at, code, PAGE_SIZE - at);
		if (code == RF_SPILLED || test_bit(code, gone))
			rf_rights_edit(address + at * 8, run * 8, keep, NULL);
	}
}

static void wait_for_edits(void)
{
	for (int i = 0; i < LOCKS; i++) {
		raw_spin_lock_irq(&locks[i].lock);
		raw_spin_unlock_irq(&locks[i].lock);
	}
}

/* Removes the principals in rf_leaving from all memory. Needs the domains' mutex. */
void rf_rights_purge(void)
{
	DECLARE_BITMAP(gone, RF_CODES) = {};

	/* From here on every edit settles them, so no new code or sheet names one. */
	wait_for_edits();
	rf_codes_withhold(gone);
	rf_shadow_each(purge_page, gone);
	wait_for_edits();
	rf_codes_free(gone);
}

/* Gives back the memory of the spill table that is no longer needed. */
void rf_rights_tidy(void)
{
	for (unsigned long at = rf_shadow_floor; rf_spill_next(&at); at += PAGE_SIZE) {
		raw_spin_lock_irq(lock_for(at));
		rf_shadow_refresh(rf_shadow(at));
		rf_spill_trim(at);
		raw_spin_unlock_irq(lock_for(at));
		cond_resched();
	}
}

int rf_rights_init(void)
{
	for (int i = 0; i < LOCKS; i++)
		raw_spin_lock_init(&locks[i].lock);
	scratch = alloc_percpu(struct rf_claims);
	if (scratch && !rf_spill_init())
		return 0;
	free_percpu(scratch);
	return -ENOMEM;
}

/* No domain is left. */
void rf_rights_exit(void)
{
	rf_rights_tidy();
	rf_spill_exit();
	free_percpu(scratch);
}
