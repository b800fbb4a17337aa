// SPDX-License-Identifier: GPL-2.0-only
/* Giving and taking the rights that contracts speak of, and asking what a domain may do. */
#include "rights.h"

static int add(struct rf_claims *claims, u8 mask, void *party)
{
	return rf_claims_add(claims, (unsigned long)party, mask) ? 0 : -ENOMEM;
}

static int withdraw(struct rf_claims *claims, u8 mask, void *party)
{
	rf_claims_withdraw(claims, (unsigned long)party, mask);
	return 0;
}

/* With a negative party, by nobody. */
static int replace(struct rf_claims *claims, u8 mask, void *party)
{
	rf_claims_drop(claims, RF_BY_CONTRACT | RF_DERIVED, RF_ANYONE, mask);
	return (long)party < 0 ? 0 : add(claims, mask, party);
}

/* Others keep their rights. */
bool rf_rights_grant(unsigned int party, unsigned long start, unsigned long size)
{
	return !rf_rights_edit(start, size, add, (void *)(unsigned long)party);
}

/* Others keep what contracts gave them. */
void rf_rights_withdraw(unsigned int party, unsigned long start, unsigned long size)
{
	rf_rights_edit(start, size, withdraw, (void *)(unsigned long)party);
}

static noinline bool replace_slowly(long party, unsigned long start, unsigned long size)
{
	return !rf_rights_edit(start, size, replace, (void *)party);
}

/* The end of an allocation nearly always has its granule to itself, and needs no lock. */
static bool replace_edge(long party, unsigned long start, unsigned long size)
{
	u8 *shadow = rf_shadow(start), old = READ_ONCE(*shadow), new = 0;
	u32 claim = rf_claim(party, GENMASK(size - 1, 0) << start % 8);
	bool alone = !old;

	if (party < 0)
		alone = rf_meanings[old][0] && !rf_meanings[old][1] &&
			!rf_mask_in(rf_meanings[old][0] & ~claim);
	else
		new = rf_code_find(&claim, 1);
	if (alone && (new || party < 0) && rf_shadow_try_swap(shadow, old, new))
		return true;
	return replace_slowly(party, start, size);
}

static __always_inline bool replace_whole(long party, unsigned long start, unsigned long size)
{
	u8 tag = party < 0 ? 0 : rf_tags[party];

	if (likely((tag || party < 0) &&
		   rf_shadow_try_fill(rf_shadow(start), tag * RF_EACH_BYTE, size / 8)))
		return true;
	return replace_slowly(party, start, size);
}

static noinline bool replace_ragged(long party, unsigned long start, unsigned long size)
{
	unsigned long head = min(-start % 8, size), tail = (size - head) % 8;
	bool done = !head || replace_edge(party, start, head);

	done &= replace_whole(party, start + head, size - head - tail);
	return (!tail || replace_edge(party, start + size - tail, tail)) && done;
}

static __always_inline bool replace_range(long party, unsigned long start, unsigned long size)
{
	if (unlikely(!rf_is_shadowed(start, size)))
		return !size;
	if (unlikely((start | size) % 8))
		return replace_ragged(party, start, size);
	return replace_whole(party, start, size);
}

/* Makes memory a module's or a circle's alone, as when it is allocated. */
bool rf_rights_assign(unsigned int party, unsigned long start, unsigned long size)
{
	return replace_range(party, start, size);
}

/* Takes every right from everyone, as when memory is freed. */
void rf_rights_revoke(unsigned long start, unsigned long size)
{
	replace_range(-1, start, size);
}

/* For the two codes that mean nothing by themselves. */
static noinline unsigned long rare_run(const unsigned long *stands_for, enum rf_access access,
				       u8 code, unsigned long start, unsigned long size)
{
	struct rf_frame *local;

	if (code == RF_SPILLED)
		return rf_spill_run(stands_for, access, start, size);
	local = rf_frame_around(start);
	if (!local || !rf_party_serves(rf_own_party(rf_frame_domain(local)), stands_for, access))
		return 0;
	return 8 - start % 8;
}

/* The table has the mask of each code. Without one, they are worked out. */
static __always_inline unsigned long reach(const unsigned long *stands_for, const u8 *table,
					   bool has_table, enum rf_access access,
					   unsigned long start, unsigned long size)
{
	unsigned long done = 0;

	if (start < rf_shadow_floor)
		return 0;
	while (done < size) {
		unsigned long at = start + done, run;
		u64 word = get_unaligned((u64 *)rf_shadow(at));
		u8 code = word, mask = has_table ? table[code] :
						   rf_code_mask(code, stands_for, access);

		if (mask == RF_WHOLE) {
			word ^= code * RF_EACH_BYTE;
			done += (word ? __ffs64(word) & ~7 : 64) - at % 8;
			if (!word && done + 256 <= size)
				done += rf_same_blocks(rf_shadow(start + done), code,
						       (size - done) / 8) * 8;
			continue;
		}
		if (unlikely(code >= RF_LOCAL))
			run = rare_run(stands_for, access, code, at, size - done);
		else
			run = ffz(mask >> at % 8);
		done += run;
		if (!run || (at + run) % 8)
			break;
	}
	return min(done, size);
}

/* How many bytes from the start the shadow lets the domain write, up to the size. */
unsigned long rf_rights_run(const struct rf_domain *domain, unsigned long start,
			    unsigned long size)
{
	return reach(domain->stands_for, domain->rights[RF_MAY_WRITE], true, RF_MAY_WRITE, start,
		     size);
}

/* Looks again where it stops, since this CPU may not know that a page was backed. */
static __always_inline unsigned long reach_afresh(const unsigned long *stands_for, const u8 *table,
						  bool has_table, enum rf_access access,
						  unsigned long start, unsigned long size)
{
	unsigned long done = 0;

	for (bool fresh = false; start >= rf_shadow_floor; fresh = true) {
		unsigned long run = reach(stands_for, table, has_table, access, start + done,
					  size - done);

		done += run;
		if (done == size || (fresh && !run))
			break;
		rf_shadow_refresh(rf_shadow(start + done));
	}
	return done;
}

/* The same as rf_rights_run(), for any access, and never too little. */
unsigned long rf_rights_reach(const struct rf_domain *domain, enum rf_access access,
			      unsigned long start, unsigned long size)
{
	return reach_afresh(domain->stands_for, domain->rights[access], true, access, start, size);
}

/* The same for a child domain. Under RCU. */
unsigned long rf_principals_reach(const unsigned long *stands_for, enum rf_access access,
				  unsigned long start, unsigned long size)
{
	return reach_afresh(stands_for, NULL, false, access, start, size);
}
