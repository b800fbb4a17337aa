// SPDX-License-Identifier: GPL-2.0-only
/*
 * Who may change whose rights: Table 1 of the Mondrix paper (SOSP 2005). Ownership is itself a
 * claim in the shadow, so whatever frees, seals or freezes memory ends it, and no call here can
 * make a right to bytes that contracts have not given to any domain.
 */
#include "supervisor.h"

#define KERNEL RF_ANYONE

/* What the claims to one byte say to a request. */
struct standing {
	unsigned int owner;
	/* Sets of titles: the actor's, the target's, and everybody else's. */
	unsigned int actor, target, others;
};

static unsigned int rank(enum ringfence_right right)
{
	return min_t(unsigned int, right, RINGFENCE_READ_WRITE);
}

static enum ringfence_right right_of(unsigned int titles)
{
	if (titles & rf_titles_for(RF_MAY_WRITE))
		return RINGFENCE_READ_WRITE;
	if (titles & BIT(RF_RUNNER))
		return RINGFENCE_EXECUTE_READ;
	if (titles & BIT(RF_CALLER))
		return RINGFENCE_GATE;
	return titles & rf_titles_for(RF_MAY_READ) ? RINGFENCE_READ_ONLY : RINGFENCE_NONE;
}

/* A module owns what contracts have given to it alone. */
static struct standing standing_of(const struct rf_claims *claims, u8 byte,
				   const struct rf_request *request)
{
	struct standing standing = { .owner = KERNEL };
	unsigned int holders = 0;

	/* The order of titles makes each of these overrule those before it. */
	for (const u32 *claim = claims->at; claim < claims->at + claims->count; claim++) {
		unsigned int principal = rf_principal_in(*claim), title = rf_title_in(*claim);

		if (!(*claim & byte))
			continue;
		if (title == RF_HELD)
			standing.owner = holders++ || principal % 2 ? KERNEL : principal;
		else if (title == RF_KEEPER || title == RF_AUTHOR || title == RF_OWNER)
			standing.owner = principal;
		if (principal == request->target)
			standing.target |= BIT(title);
		if (principal == request->actor)
			standing.actor |= BIT(title);
		else
			standing.others |= BIT(title);
	}
	return standing;
}

/* The right that the target is to have, or a refusal. */
static int decide(const struct rf_request *request, const struct standing *standing)
{
	enum ringfence_right own = right_of(standing->actor), old = right_of(standing->target);
	bool code = (standing->actor | standing->others) & BIT(RF_AUTHOR);
	bool owns = standing->owner == request->actor;
	enum ringfence_right right = request->right;

	if (!owns && (!own || request->verb == RF_RELEASE || request->verb == RF_SUBDIVIDE))
		return -EPERM;
	if (request->verb == RF_RELEASE)
		return RINGFENCE_NONE;
	if (request->verb == RF_SUBDIVIDE) {
		if (code)
			return -EACCES;
		return right_of(standing->others) ? -EBUSY : right;
	}
	if (request->verb == RF_ALLOCATE) {
		if (standing->owner == request->target)
			return -EPERM;
		right = owns ? RINGFENCE_READ_WRITE : own;
	}
	if (!owns && rank(right) > rank(own))
		return -EPERM;
	if (request->target != request->actor) {
		if (!owns && (standing->owner == request->target || rank(right) < rank(old)))
			return -EPERM;
		/* What a contract gave is the kernel's gift, which no module can take back. */
		if ((standing->target & BIT(RF_HELD) && right != RINGFENCE_READ_WRITE) ||
		    (standing->target & BIT(RF_SHOWN) && right == RINGFENCE_NONE))
			return -EPERM;
	}
	return code && right == RINGFENCE_READ_WRITE ? -EACCES : right;
}

/* The titles that give a principal a right, in place of those that it has. */
static unsigned int retitle(unsigned int titles, enum ringfence_right right, bool owns,
			    bool has_rival)
{
	static const unsigned int exported[] = {
		[RINGFENCE_READ_ONLY] = BIT(RF_READER),	   [RINGFENCE_READ_WRITE] = BIT(RF_WRITER),
		[RINGFENCE_EXECUTE_READ] = BIT(RF_RUNNER), [RINGFENCE_GATE] = BIT(RF_CALLER),
	};

	titles &= ~RF_EXPORTED;
	if (right == RINGFENCE_READ_WRITE && owns && titles & BIT(RF_KEEPER))
		return (has_rival ? titles : titles & ~BIT(RF_KEEPER)) | BIT(RF_HELD);
	if (right == RINGFENCE_READ_WRITE && titles & BIT(RF_HELD))
		return titles;
	if (titles & BIT(RF_HELD))
		titles = (titles & ~BIT(RF_HELD)) | BIT(owns ? RF_KEEPER : RF_WAIVED);
	if (titles & BIT(RF_SHOWN) && right == RINGFENCE_NONE)
		titles = (titles & ~BIT(RF_SHOWN)) | BIT(RF_WAIVED);
	return titles | exported[right];
}

static int set_titles(struct rf_claims *claims, unsigned int principal, unsigned long titles,
		      u8 mask)
{
	unsigned long title;

	rf_claims_drop(claims, ~titles, principal, mask);
	for_each_set_bit(title, &titles, RF_CALLER + 1)
		if (!rf_claims_add(claims, rf_party(title, principal), mask))
			return -ENOSPC;
	return 0;
}

static int carry_out(struct rf_claims *claims, u8 mask, const struct rf_request *request,
		     const struct standing *standing, enum ringfence_right right)
{
	unsigned int actor = request->actor, target = request->target, titles;

	switch (request->verb) {
	case RF_RELEASE:
		rf_claims_drop(claims, RF_EXPORTED, RF_ANYONE, mask);
		return set_titles(claims, actor, standing->actor, mask);
	case RF_SUBDIVIDE:
		titles = retitle(standing->actor, RINGFENCE_NONE, true, false) & ~BIT(RF_OWNER);
		return set_titles(claims, actor, titles, mask) ?:
		       set_titles(claims, target, retitle(BIT(RF_OWNER), right, true, false), mask);
	default:
		titles = retitle(standing->target, right, standing->owner == target,
				 standing->others & BIT(RF_HELD));
		return set_titles(claims, target, titles, mask);
	}
}

/* Those of some bytes that have the same claims as the first. */
static u8 alike(const struct rf_claims *claims, u8 bytes)
{
	u8 first = bytes & -bytes;

	for (const u32 *claim = claims->at; claim < claims->at + claims->count; claim++)
		bytes &= *claim & first ? *claim : ~*claim;
	return bytes;
}

static int apply(struct rf_claims *claims, u8 left, void *request)
{
	while (left) {
		u8 mask = alike(claims, left);
		struct standing standing = standing_of(claims, mask, request);
		int result = decide(request, &standing);

		if (result >= 0)
			result = carry_out(claims, mask, request, &standing, result);
		if (result)
			return result;
		left &= ~mask;
	}
	return 0;
}

/* Checks all of the range first. Each part is decided again as it is changed. */
int rf_supervise(struct rf_request request, unsigned long start, unsigned long size)
{
	if (!size || request.right > RINGFENCE_GATE)
		return -EINVAL;
	return rf_rights_try(start, size, apply, &request) ?:
	       rf_rights_edit(start, size, apply, &request);
}

/* Gives the child. Needs the domains' mutex. */
int rf_subdivide(unsigned int actor, unsigned long start, unsigned long size,
		 enum ringfence_right right)
{
	int child = rf_tree_make(actor, false), error;

	if (child < 0)
		return child;
	error = rf_supervise((struct rf_request){ RF_SUBDIVIDE, actor, child, right }, start, size);
	if (error)
		rf_tree_free(actor, child);
	return error ?: child;
}
