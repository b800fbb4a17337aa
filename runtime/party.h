/* SPDX-License-Identifier: GPL-2.0-only */
/* Who has which right to a granule: the terms that the shadow is written in. */
#ifndef RINGFENCE_PARTY_H
#define RINGFENCE_PARTY_H

#include <linux/types.h>

#define RF_MAX_DOMAINS 1024

/*
 * A principal is whoever can have rights. Each module has two: itself, and its circle, which is
 * that module and all that depend on it. The rest are child domains and groups.
 */
#define RF_PRINCIPALS 4096
#define RF_FIRST_MADE (2 * RF_MAX_DOMAINS)
#define RF_EVERYONE (RF_PRINCIPALS - 1)

/* What a principal has. */
enum rf_title {
	/* From contracts: to write, and to read. */
	RF_HELD, RF_SHOWN,
	/* What is left of those when it gives them up; of the first, when an owner does. */
	RF_WAIVED, RF_KEEPER,
	/* It owns this code. */
	RF_AUTHOR,
	/* From the supervisor's calls. These end with any of those that they could rest on. */
	RF_OWNER, RF_READER, RF_WRITER, RF_RUNNER, RF_CALLER,
};

#define RF_TITLES(first, last) ((2U << (last)) - (1U << (first)))
#define RF_BY_CONTRACT RF_TITLES(RF_HELD, RF_AUTHOR)
#define RF_DERIVED RF_TITLES(RF_OWNER, RF_CALLER)
#define RF_EXPORTED RF_TITLES(RF_READER, RF_CALLER)

/* A party is a principal with a title. */
#define rf_party(title, principal) ((title) * RF_PRINCIPALS + (principal))
#define rf_title_of(party) ((party) / RF_PRINCIPALS)
#define rf_principal_of(party) ((party) % RF_PRINCIPALS)
#define rf_own_party(domain) (2 * (domain)->id)
#define rf_circle_party(domain) (2 * (domain)->id + 1)

/* A claim is a party with some of a granule's bytes. */
#define RF_WHOLE 0xff
#define rf_claim(party, mask) ((u32)(party) << 8 | (mask))
#define rf_party_in(claim) ((claim) >> 8)
#define rf_mask_in(claim) ((u8)(claim))
#define rf_title_in(claim) rf_title_of(rf_party_in(claim))
#define rf_principal_in(claim) rf_principal_of(rf_party_in(claim))

#define RF_MAX_CLAIMS 2040

/* All claims to one granule, sorted, with no party twice and no empty mask. */
struct rf_claims {
	unsigned int count;
	u32 at[RF_MAX_CLAIMS];
};

/* RF_MAY_KEEP is to write by a contract's leave, and not only by another domain's. */
enum rf_access { RF_MAY_WRITE, RF_MAY_READ, RF_MAY_KEEP, RF_MAY_CALL, RF_ACCESSES };

static inline unsigned int rf_titles_for(enum rf_access access)
{
	static const unsigned int titles[] = {
		[RF_MAY_WRITE] = 1 << RF_HELD | 1 << RF_WRITER,
		[RF_MAY_READ] = 1 << RF_HELD | 1 << RF_SHOWN | RF_EXPORTED,
		[RF_MAY_KEEP] = 1 << RF_HELD,
		[RF_MAY_CALL] = 1 << RF_CALLER,
	};

	return titles[access];
}

/* A byte of shadow is a code. Zero is no claim; those below this stand for a few claims. */
#define RF_CODES 256
#define RF_CODE_LIMIT 0xfc
/* A local variable of a domain that has no tag. The task's frames say which. */
#define RF_LOCAL 0xfc
/* Never in the shadow, like 0xfd: the tag of a module that has none, or is not loaded. */
#define RF_NO_TAG 0xfe
/* The claims are in the spill table. */
#define RF_SPILLED 0xff

#endif
