// SPDX-License-Identifier: GPL-2.0-only
/*
 * What the shadow's bytes mean. A code stands for a short list of claims. It is made when first
 * needed, each domain is taught what it allows, and it lasts until one of its principals leaves.
 */
#include "rights.h"

#include <linux/hash.h>

/* How many codes a use must leave free. A domain's tag may take the last. */
#define SPARED_BY_EDGES 96
#define SPARED_BY_OTHERS 48
#define CHAIN_BITS 10

u32 rf_meanings[RF_CODES][RF_CODE_CLAIMS + 1] __read_mostly;
u8 rf_tags[RF_FIRST_MADE] __read_mostly;

static DEFINE_RAW_SPINLOCK(codes_lock);
/* A hash table of codes, by meaning. It is read without the lock. */
static u8 chains[1 << CHAIN_BITS], links[RF_CODES];
static unsigned int free_codes = RF_CODE_LIMIT - 1;

static u8 *chain_for(const u32 *claims, unsigned int count)
{
	u32 sum = 0;

	while (count--)
		sum = __hash_32(sum + *claims++);
	return &chains[sum >> (32 - CHAIN_BITS)];
}

/* Zero if there is none. */
u8 rf_code_find(const u32 *claims, unsigned int count)
{
	/* Pairs with intern(). */
	u8 code = smp_load_acquire(chain_for(claims, count));

	for (; code; code = READ_ONCE(links[code])) {
		unsigned int same = 0;

		while (same < count && rf_meanings[code][same] == claims[same])
			same++;
		if (same == count && !rf_meanings[code][same])
			break;
	}
	return code;
}

/* The bytes of a granule with this code that a set of principals may use. */
u8 rf_code_mask(u8 code, const unsigned long *stands_for, enum rf_access access)
{
	u8 mask = 0;

	for (const u32 *claim = rf_meanings[code]; *claim; claim++)
		if (rf_party_serves(rf_party_in(*claim), stands_for, access))
			mask |= rf_mask_in(*claim);
	return mask;
}

static void teach(struct rf_domain *domain, u8 code)
{
	for (int access = 0; access < RF_ACCESSES; access++)
		domain->rights[access][code] = rf_code_mask(code, domain->stands_for, access);
	for (int byte = 0; byte < 8; byte++)
		domain->desc->runs[code * 8 + byte] = ffz(domain->rights[RF_MAY_WRITE][code] >> byte);
}

static void teach_all(u8 code)
{
	struct rf_domain *domain;

	rf_for_each_domain(domain, rf_all_domains)
		teach(domain, code);
}

/* After the principals that it stands for have changed. */
void rf_codes_teach(struct rf_domain *domain)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&codes_lock, flags);
	for (int code = 1; code < RF_CODE_LIMIT; code++)
		teach(domain, code);
	raw_spin_unlock_irqrestore(&codes_lock, flags);
}

/* Zero if no code can be spared. */
static u8 intern(const u32 *claims, unsigned int count, unsigned int spared)
{
	u8 code = rf_code_find(claims, count), *chain;
	unsigned long flags;

	if (code || READ_ONCE(free_codes) <= spared)
		return code;
	raw_spin_lock_irqsave(&codes_lock, flags);
	code = rf_code_find(claims, count);
	if (!code && free_codes > spared) {
		for (code = 1; rf_meanings[code][0]; code++)
			;
		free_codes--;
		memcpy(rf_meanings[code], claims, count * sizeof(*claims));
		teach_all(code);
		chain = chain_for(claims, count);
		links[code] = *chain;
		/* Whoever finds the code in the shadow has been taught it. */
		smp_store_release(chain, code);
	}
	raw_spin_unlock_irqrestore(&codes_lock, flags);
	return code;
}

/* For the pattern of a class. Zero if no code can be spared. */
u8 rf_code(unsigned int party, u8 mask)
{
	u32 claim = rf_claim(party, mask);

	return intern(&claim, 1, SPARED_BY_OTHERS);
}

u8 rf_code_for(const struct rf_claims *claims)
{
	bool edge = claims->count == 1 && rf_mask_in(claims->at[0]) != RF_WHOLE;

	if (!claims->count)
		return 0;
	if (claims->count > RF_CODE_CLAIMS)
		return RF_SPILLED;
	return intern(claims->at, claims->count, edge ? SPARED_BY_EDGES : SPARED_BY_OTHERS) ?:
	       RF_SPILLED;
}

static u64 tag_word(unsigned int party)
{
	u32 claim = rf_claim(party, RF_WHOLE);

	WRITE_ONCE(rf_tags[party], intern(&claim, 1, 0));
	return (rf_tags[party] ?: RF_NO_TAG) * RF_EACH_BYTE;
}

/* The domain must already be in the list of domains. */
void rf_rights_join(struct rf_domain *domain)
{
	struct rf_domain *needed;

	set_bit(RF_EVERYONE, domain->stands_for);
	set_bit(rf_own_party(domain), domain->stands_for);
	rf_for_each_domain(needed, domain->needs)
		set_bit(rf_circle_party(needed), domain->stands_for);
	rf_codes_teach(domain);
	domain->own_word = tag_word(rf_own_party(domain));
	domain->group_word = tag_word(domain->group);
	domain->desc->own_word = domain->own_word;
}

static bool is_leaving(u8 code)
{
	for (const u32 *claim = rf_meanings[code]; *claim; claim++)
		if (test_bit(rf_principal_in(*claim), rf_leaving))
			return true;
	return false;
}

/* Lists the codes that name a principal that is leaving, and stops handing them out. */
void rf_codes_withhold(unsigned long *gone)
{
	unsigned long flags, principal;

	raw_spin_lock_irqsave(&codes_lock, flags);
	for (int chain = 0; chain < ARRAY_SIZE(chains); chain++) {
		for (u8 *link = &chains[chain]; *link;) {
			if (is_leaving(*link)) {
				__set_bit(*link, gone);
				WRITE_ONCE(*link, links[*link]);
			} else {
				link = &links[*link];
			}
		}
	}
	for_each_set_bit(principal, rf_leaving, RF_FIRST_MADE)
		WRITE_ONCE(rf_tags[principal], 0);
	raw_spin_unlock_irqrestore(&codes_lock, flags);
}

/* They must be gone from the shadow. */
void rf_codes_free(const unsigned long *gone)
{
	unsigned long flags, code;

	for_each_set_bit(code, gone, RF_CODES) {
		raw_spin_lock_irqsave(&codes_lock, flags);
		memset(rf_meanings[code], 0, sizeof(rf_meanings[code]));
		teach_all(code);
		free_codes++;
		raw_spin_unlock_irqrestore(&codes_lock, flags);
	}
}
