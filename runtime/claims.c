// SPDX-License-Identifier: GPL-2.0-only
/* Changing the list of claims to one granule. */
#include "rights.h"

/* Principals whose claims are being purged. Written under the domains' mutex. */
DECLARE_BITMAP(rf_leaving, RF_PRINCIPALS);

/* False if the list is full. */
bool rf_claims_add(struct rf_claims *claims, unsigned int party, u8 mask)
{
	u32 *at = claims->at, *end = at + claims->count;

	while (at < end && rf_party_in(*at) < party)
		at++;
	if (at < end && rf_party_in(*at) == party) {
		*at |= mask;
	} else if (mask) {
		if (claims->count == RF_MAX_CLAIMS)
			return false;
		for (; end > at; end--)
			end[0] = end[-1];
		*at = rf_claim(party, mask);
		claims->count++;
	}
	return true;
}

/* Takes bytes from the parties that have one of a set of titles, of a principal or RF_ANYONE. */
void rf_claims_drop(struct rf_claims *claims, unsigned int titles, unsigned int principal, u8 mask)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < claims->count; i++) {
		u32 claim = claims->at[i];

		if (titles & BIT(rf_title_in(claim)) &&
		    (principal == RF_ANYONE || principal == rf_principal_in(claim)))
			claim &= ~(u32)mask;
		if (rf_mask_in(claim))
			claims->at[kept++] = claim;
	}
	claims->count = kept;
}

/* Ends what a contract gave, and all that the party may have passed on. */
void rf_claims_withdraw(struct rf_claims *claims, unsigned int party, u8 mask)
{
	unsigned int titles = BIT(rf_title_of(party)) | BIT(RF_WAIVED);
	unsigned int principal = rf_principal_of(party);
	u8 had = 0;

	if (rf_title_of(party) == RF_HELD)
		titles |= BIT(RF_KEEPER);
	for (unsigned int i = 0; i < claims->count; i++)
		if (rf_principal_in(claims->at[i]) == principal &&
		    titles & BIT(rf_title_in(claims->at[i])))
			had |= rf_mask_in(claims->at[i]) & mask;
	rf_claims_drop(claims, titles, principal, had);
	if (claims->count && rf_title_in(claims->at[claims->count - 1]) >= RF_OWNER)
		rf_claims_drop(claims, RF_DERIVED, RF_ANYONE, had);
}

/* Removes the principals that are leaving, and every right that rested on theirs. */
void rf_claims_settle(struct rf_claims *claims)
{
	for (unsigned int i = 0; i < claims->count;) {
		u32 claim = claims->at[i++];
		unsigned int principal = rf_principal_in(claim), title = rf_title_in(claim);

		if (likely(!test_bit(principal, rf_leaving)))
			continue;
		rf_claims_drop(claims, BIT(title), principal, RF_WHOLE);
		if (title <= RF_OWNER)
			rf_claims_drop(claims, RF_DERIVED, RF_ANYONE, rf_mask_in(claim));
		/* A module needs no claim to inherit: it is still the keeper. */
		if (title == RF_OWNER && rf_tree_heir(principal) >= RF_FIRST_MADE)
			rf_claims_add(claims, rf_party(RF_OWNER, rf_tree_heir(principal)),
				      rf_mask_in(claim));
		i = 0;
	}
}
