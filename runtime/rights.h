/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the files that keep rights share. A granule's claims change under its page's lock,
 * with interrupts off; the lock of the codes nests inside. Two things need no lock: reading,
 * and writing a code over whatever was there, which is how memory is allocated and freed.
 */
#ifndef RINGFENCE_RIGHTS_H
#define RINGFENCE_RIGHTS_H

#include "shadow.h"

#define RF_PAGE_GRANULES (PAGE_SIZE / 8)
#define RF_ANYONE RF_PRINCIPALS

/* claims.c */
extern unsigned long rf_leaving[];
bool rf_claims_add(struct rf_claims *claims, unsigned int party, u8 mask);
void rf_claims_drop(struct rf_claims *claims, unsigned int titles, unsigned int principal, u8 mask);
void rf_claims_withdraw(struct rf_claims *claims, unsigned int party, u8 mask);
void rf_claims_settle(struct rf_claims *claims);

static inline bool rf_party_serves(unsigned int party, const unsigned long *stands_for,
				   enum rf_access access)
{
	return rf_titles_for(access) & BIT(rf_title_of(party)) &&
	       test_bit(rf_principal_of(party), stands_for);
}

/* codes.c */
#define RF_CODE_CLAIMS 7
/* By code. Each list ends with zero. */
extern u32 rf_meanings[RF_CODES][RF_CODE_CLAIMS + 1];
/* The code of a granule that is wholly one module's or one circle's, if it has one. */
extern u8 rf_tags[RF_FIRST_MADE];
u8 rf_code_find(const u32 *claims, unsigned int count);
u8 rf_code_for(const struct rf_claims *claims);
u8 rf_code_mask(u8 code, const unsigned long *stands_for, enum rf_access access);
void rf_rights_join(struct rf_domain *domain);
void rf_codes_teach(struct rf_domain *domain);
void rf_codes_withhold(unsigned long *gone);
void rf_codes_free(const unsigned long *gone);

/* spill.c; all but the last need the page's lock */
unsigned int rf_spill_load(unsigned long address, unsigned int granules, struct rf_claims *claims);
bool rf_spill_store(unsigned long address, unsigned int granules, const struct rf_claims *claims);
void rf_spill_trim(unsigned long address);
bool rf_spill_next(unsigned long *address);
unsigned long rf_spill_run(const unsigned long *stands_for, enum rf_access access,
			   unsigned long start, unsigned long size);

/* rights.c */
unsigned long rf_principals_reach(const unsigned long *stands_for, enum rf_access access,
				  unsigned long start, unsigned long size);

/* tree.c */
unsigned int rf_tree_heir(unsigned int principal);

/* edit.c */
/* Changes the claims to some bytes of a granule, or refuses and leaves them. */
typedef int (*rf_rule_t)(struct rf_claims *claims, u8 mask, void *data);
int rf_rights_edit(unsigned long start, unsigned long size, rf_rule_t rule, void *data);
int rf_rights_try(unsigned long start, unsigned long size, rf_rule_t rule, void *data);
void rf_rights_purge(void);

#endif
