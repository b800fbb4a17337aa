// SPDX-License-Identifier: GPL-2.0-only
/* The trees of seals and of guards, and the rights that each takes away and gives back. */
#include "rights.h"
#include "seal.h"

#include <linux/slab.h>

unsigned int rf_seal_filter[RF_SEAL_FILTER] __read_mostly;
struct rb_root rf_seals, rf_guards;
static arch_spinlock_t seals_lock = __ARCH_SPIN_LOCK_UNLOCKED;
static DEFINE_PER_CPU(unsigned int, depth);

/* The lock nests, because hooks run under it and their primitives take it too. */
unsigned long rf_lock_seals(void)
{
	unsigned long flags;

	local_irq_save(flags);
	if (__this_cpu_inc_return(depth) == 1)
		arch_spin_lock(&seals_lock);
	return flags;
}

void rf_unlock_seals(unsigned long flags)
{
	if (!__this_cpu_dec_return(depth))
		arch_spin_unlock(&seals_lock);
	local_irq_restore(flags);
}

static int compare(const void *key, const struct rb_node *node)
{
	const struct rf_span *span = key, *other = &rb_entry(node, struct rf_seal, node)->span;

	if (span->start >= other->start)
		return span->start - other->start >= other->size;
	return -(other->start - span->start >= span->size);
}

static bool before(struct rb_node *node, const struct rb_node *other)
{
	return compare(&rb_entry(node, struct rf_seal, node)->span, other) < 0;
}

struct rf_seal *rf_first_seal(struct rb_root *tree, unsigned long start, unsigned long size)
{
	struct rf_span span = { start, size };

	return rb_entry_safe(rb_find_first(&span, tree, compare), struct rf_seal, node);
}

static struct rf_seal *any_at(unsigned long address)
{
	return rf_first_seal(&rf_seals, address, 1) ?: rf_first_seal(&rf_guards, address, 1);
}

static void count_in_filter(const struct rf_seal *seal, int change)
{
	unsigned long last = seal->span.start + seal->span.size - 1;

	for (unsigned long page = seal->span.start >> PAGE_SHIFT; page <= last >> PAGE_SHIFT; page++)
		rf_seal_filter[page % RF_SEAL_FILTER] += change;
}

/* A party for which there is no room does not get the memory back. */
static bool add_party(struct rf_seal *seal, unsigned int party)
{
	for (int i = 0; i < seal->party_count; i++)
		if (seal->parties[i] == party)
			return false;
	if (seal->party_count == RF_SEAL_PARTIES)
		return false;
	seal->parties[seal->party_count++] = party;
	return true;
}

static int note_holders(struct rf_claims *claims, u8 mask, void *seal)
{
	for (const u32 *claim = claims->at; claim < claims->at + claims->count; claim++)
		if (*claim & mask && rf_title_in(*claim) == RF_HELD)
			add_party(seal, rf_party_in(*claim));
	return 0;
}

/* Takes the span from all who have its first byte. */
struct rf_seal *rf_new_seal(struct rb_root *tree, struct rf_class *class, struct rf_span span)
{
	struct rf_seal *seal = kmalloc(sizeof(*seal), GFP_ATOMIC | __GFP_NOWARN);
	const struct rf_seal *other = any_at(span.start);

	if (!seal)
		return NULL;
	rf_account(RF_FOR_OBJECTS, sizeof(*seal));
	*seal = other ? *other : (struct rf_seal){};
	if (!other)
		rf_rights_try(span.start, 1, note_holders, seal);
	seal->span = span;
	seal->class = class;
	seal->guard = NULL;
	rb_add(&seal->node, tree, before);
	count_in_filter(seal, 1);
	rf_rights_revoke(span.start, span.size);
	return seal;
}

/* Gives the span back, but for what the other tree still has of it. */
void rf_end_seal(struct rb_root *tree, struct rf_seal *seal)
{
	unsigned long at = seal->span.start, end = at + seal->span.size;

	rb_erase(&seal->node, tree);
	while (at < end) {
		struct rf_seal *other =
			rf_first_seal(tree == &rf_seals ? &rf_guards : &rf_seals, at, end - at);
		unsigned long until = other ? max(other->span.start, at) : end;

		for (int i = 0; i < seal->party_count; i++)
			rf_rights_grant(seal->parties[i], at, until - at);
		at = other ? other->span.start + other->span.size : end;
	}
	count_in_filter(seal, -1);
	kfree(seal);
	rf_account(RF_FOR_OBJECTS, -sizeof(*seal));
}

/* The domain's number will be another's. */
void rf_seals_leave(struct rf_domain *domain)
{
	struct rb_root *trees[] = { &rf_seals, &rf_guards };
	struct rf_seal *seal;

	guard(seals)();
	for (int tree = 0; tree < ARRAY_SIZE(trees); tree++)
		rf_for_each_seal(seal, trees[tree], 0UL, ULONG_MAX)
			for (int i = seal->party_count - 1; i >= 0; i--)
				if (seal->parties[i] / 2 == domain->id)
					seal->parties[i] = seal->parties[--seal->party_count];
}

bool rf_seal_is_of(const struct rf_seal *seal, const struct rf_domain *domain)
{
	for (int i = 0; i < seal->party_count; i++)
		if (test_bit(rf_principal_of(seal->parties[i]), domain->stands_for))
			return true;
	return false;
}

/* How many bytes from the start are the domain's, those included that are sealed or guarded. */
unsigned long rf_belonging_run(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	unsigned long done = 0;

	while (done < size) {
		unsigned long at = start + done, run = rf_rights_run(domain, at, size - done);

		if (!run && rf_may_be_sealed(at, 1)) {
			const struct rf_seal *seal;

			guard(seals)();
			seal = any_at(at);
			if (seal && rf_seal_is_of(seal, domain)) {
				done = seal->span.start + seal->span.size - start;
				continue;
			}
		}
		/* What only another domain allows does not count. */
		run = rf_owned_run(domain, at, run ?: 1);
		if (!run)
			break;
		done += run;
	}
	return min(done, size);
}

/* How many bytes from the start are sealed or guarded in its own or its kin's memory. */
unsigned long rf_sealed_run(const struct rf_domain *domain, unsigned long start)
{
	const struct rf_seal *seal;

	guard(seals)();
	seal = any_at(start);
	if (!seal || !rf_is_kin(domain, seal->class->domain))
		return 0;
	return seal->span.start + seal->span.size - start;
}

/* Gives a party what belongs to another domain: at once, or when its seal or guard ends. */
bool rf_share_belongings(unsigned int party, unsigned long start, unsigned long size)
{
	unsigned long at = start, end = start + size;
	struct rf_seal *seal;

	guard(seals)();
	rf_for_each_seal(seal, &rf_guards, start, size)
		add_party(seal, party);
	while (at < end) {
		struct rf_seal *guarded = rf_first_seal(&rf_guards, at, end - at);

		seal = rf_first_seal(&rf_seals, at, end - at);
		if (!seal || (guarded && guarded->span.start < seal->span.start))
			seal = guarded;
		if (!rf_rights_grant(party, at, (seal ? max(seal->span.start, at) : end) - at))
			return false;
		if (seal && add_party(seal, party) &&
		    !rf_lend_fields(seal->class, party, seal->span.start))
			return false;
		at = seal ? seal->span.start + seal->span.size : end;
	}
	return true;
}
