// SPDX-License-Identifier: GPL-2.0-only
/*
 * What the shadow's bytes mean. A code stands for a party and the bytes of the
 * granule that the party may write. Codes are made when first needed; when they run
 * short, a granule gets SPILLED and its meaning goes in a table.
 */
#include "compat.h"
#include "shadow.h"
#include <linux/xarray.h>

/* 0xfd and 0xfe stand for tags in a module that is not loaded, and match nothing. */
#define CODE_LIMIT 0xfd
#define SPILLED 0xff
/* Kept back for the tags of domains that are yet to load. */
#define TAG_RESERVE 48
#define WHOLE 0xff

#define meaning(party, mask) ((party) << 8 | (mask))
#define party_of(meaning) ((meaning) >> 8)
#define mask_of(meaning) ((u8)(meaning))

static DEFINE_RAW_SPINLOCK(codes_lock);
static DEFINE_XARRAY_FLAGS(spilled, XA_FLAGS_LOCK_IRQ);
static u16 meanings[RF_CODES];
static u8 codes[RF_PARTIES][256];
static unsigned int free_codes = CODE_LIMIT - 1;

/* Like the guard of an RCU reader, this tells sparse that its scope is balanced. */
static unsigned long lock_codes(void)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&codes_lock, flags);
	__release(&codes_lock);
	return flags;
}

static void unlock_codes(unsigned long flags)
{
	__acquire(&codes_lock);
	raw_spin_unlock_irqrestore(&codes_lock, flags);
}

DEFINE_LOCK_GUARD_0(codes, _T->flags = lock_codes(), unlock_codes(_T->flags), unsigned long flags)

static bool belongs(const struct rf_domain *domain, unsigned int party)
{
	return party % 2 ? domain->needs & BIT_ULL(party / 2) : party == rf_own_party(domain);
}

static void teach(struct rf_domain *domain, u8 code)
{
	u8 mask = belongs(domain, party_of(meanings[code])) ? mask_of(meanings[code]) : 0;

	domain->rights[code] = mask;
	for (int byte = 0; byte < 8; byte++)
		domain->desc->runs[code * 8 + byte] = ffz(mask >> byte);
}

static u8 intern(unsigned int party, u8 mask)
{
	struct rf_domain *domain;
	u8 code = codes[party][mask];

	if (code || free_codes <= (mask == WHOLE ? 0 : TAG_RESERVE))
		return code;
	for (code = 1; meanings[code]; code++)
		;
	free_codes--;
	meanings[code] = meaning(party, mask);
	rf_for_each_domain(domain, U64_MAX)
		teach(domain, code);
	/* Whoever finds the code in the shadow has been taught it. */
	smp_store_release(&codes[party][mask], code);
	return code;
}

/* Zero if no code is left. */
u8 rf_code(unsigned int party, u8 mask)
{
	guard(codes)();
	return intern(party, mask);
}

static unsigned int decode(unsigned long address)
{
	u8 code = READ_ONCE(*rf_shadow(address));

	return code == SPILLED ? xa_to_value(xa_load(&spilled, address >> 3)) : meanings[code];
}

/* Negative if nobody may write the byte. */
int rf_party_at(unsigned long address)
{
	unsigned int found = address >= rf_shadow_floor ? decode(address) : 0;

	return found & BIT(address % 8) ? party_of(found) : -1;
}

/* Gives some bytes of a granule to a party, or with a negative party takes them away. */
static bool edit_granule(unsigned long address, int party, u8 mask)
{
	u8 *shadow = rf_shadow(address), code = 0;
	unsigned int old;

	if (!rf_shadow_back(shadow, 1))
		return false;
	guard(codes)();
	old = decode(address);
	if (party < 0) {
		party = party_of(old);
		mask = mask_of(old) & ~mask;
	} else if (party == party_of(old)) {
		mask |= mask_of(old);
	}
	if (mask)
		code = intern(party, mask) ?: SPILLED;
	if (code != SPILLED)
		xa_erase(&spilled, address >> 3);
	else if (xa_is_err(xa_store(&spilled, address >> 3, xa_mk_value(meaning(party, mask)),
				    __GFP_HIGH | __GFP_NOWARN)))
		code = 0;
	WRITE_ONCE(*shadow, code);
	return code || !mask;
}

/* The end of an allocation nearly always has its granule to itself, and needs no lock. */
static bool edit_edge(unsigned long address, int party, u8 mask)
{
	u8 *shadow = rf_shadow(address);
	u8 old = READ_ONCE(*shadow), code = party < 0 ? 0 : READ_ONCE(codes[party][mask]);

	if (party < 0 && old && old != SPILLED && !(mask_of(meanings[old]) & ~mask) &&
	    try_cmpxchg(shadow, &old, 0))
		return true;
	if (code && !old) {
		asm goto("1: " LOCK_PREFIX "orb $0, (%0)\n" RF_IF_UNBACKED
			 : : "r" (shadow) : "memory", "cc" : unbacked);
		if (try_cmpxchg(shadow, &old, code))
			return true;
	}
unbacked:
	return edit_granule(address, party, mask);
}

static noinline bool edit_ragged(int party, u8 whole, unsigned long start, unsigned long size)
{
	unsigned long head = min(-start % 8, size), tail = (size - head) % 8;
	unsigned long granules = (size - head) / 8;

	if (head && !edit_edge(start, party, GENMASK(head - 1, 0) << start % 8))
		return false;
	if (granules && !rf_shadow_fill(rf_shadow(start + head), whole, granules))
		return false;
	return !tail || edit_edge(start + size - tail, party, GENMASK(tail - 1, 0));
}

static __always_inline bool edit(int party, u8 whole, unsigned long start, unsigned long size)
{
	if (unlikely(start < rf_shadow_floor || size - 1 >= -start))
		return !size;
	if (unlikely((start | size) % 8))
		return edit_ragged(party, whole, start, size);
	return rf_shadow_fill(rf_shadow(start), whole, size / 8);
}

bool rf_rights_grant(unsigned int party, unsigned long start, unsigned long size)
{
	return edit(party, codes[party][WHOLE], start, size);
}

/* The range must have been granted, so that its shadow is backed and this cannot fail. */
void rf_rights_revoke(unsigned long start, unsigned long size)
{
	edit(-1, 0, start, size);
}

static noinline u8 spilled_rights(const struct rf_domain *domain, unsigned long address)
{
	unsigned int found = decode(address);

	return belongs(domain, party_of(found)) ? mask_of(found) : 0;
}

/* How much of a long range has a shadow that repeats one word. */
static unsigned long skip_same(const u8 *shadow, u64 word, unsigned long size)
{
	const u64 *at = (const u64 *)shadow, *end = at + size / 256 * 4;

	while (at < end && !((at[0] ^ word) | (at[1] ^ word) | (at[2] ^ word) | (at[3] ^ word)))
		at += 4;
	return ((const u8 *)at - shadow) * 8;
}

/* How many bytes from the start the shadow lets the domain write, up to the size. */
unsigned long rf_rights_run(const struct rf_domain *domain, unsigned long start,
			    unsigned long size)
{
	unsigned long done = 0;

	if (start < rf_shadow_floor)
		return 0;
	while (done < size) {
		unsigned long at = start + done, run;
		u64 word = get_unaligned((u64 *)rf_shadow(at));
		u64 other = word ^ domain->own_word;
		u8 code = word;

		if ((u8)other)
			other = word ^ domain->group_word;
		if (!(u8)other) {
			done += (other ? __ffs64(other) & ~7 : 64) - at % 8;
			if (!other && done + 256 <= size)
				done += skip_same(rf_shadow(start + done), word, size - done);
			continue;
		}
		run = ffz((code == SPILLED ? spilled_rights(domain, at) : domain->rights[code]) >>
			  at % 8);
		done += run;
		if (at % 8 + run < 8)
			break;
	}
	return min(done, size);
}

/* The domain must already be in the list of domains. */
int rf_rights_join(struct rf_domain *domain)
{
	guard(codes)();
	for (int code = 1; code < CODE_LIMIT; code++)
		teach(domain, code);
	domain->own_word = intern(rf_own_party(domain), WHOLE) * RF_EACH_BYTE;
	domain->desc->own_word = domain->own_word;
	domain->group_word = intern(domain->group, WHOLE) * RF_EACH_BYTE;
	return domain->own_word && domain->group_word ? 0 : -ENOSPC;
}

/* Takes away whatever the domain and its circle still have, and frees their codes. */
void rf_rights_leave(struct rf_domain *domain)
{
	DECLARE_BITMAP(gone, RF_CODES) = {};
	struct rf_domain *other;
	unsigned long index;
	void *entry;

	for (int code = 1; code < CODE_LIMIT; code++)
		if (meanings[code] && party_of(meanings[code]) / 2 == domain->id)
			__set_bit(code, gone);
	rf_shadow_sweep(gone);

	guard(codes)();
	xa_for_each(&spilled, index, entry)
		if (party_of(xa_to_value(entry)) / 2 == domain->id)
			xa_erase(&spilled, index);
	for_each_set_bit(index, gone, RF_CODES) {
		codes[party_of(meanings[index])][mask_of(meanings[index])] = 0;
		meanings[index] = 0;
		free_codes++;
		rf_for_each_domain(other, U64_MAX)
			teach(other, index);
	}
}
