// SPDX-License-Identifier: GPL-2.0-only
/*
 * The tree of domains, and groups. The runtime is the root, modules are its children, and below
 * each module are the child domains and groups that it made. It changes under the domains' mutex.
 */
#include "supervisor.h"

#include <linux/slab.h>

#define GENERATIONS (INT_MAX / RF_PRINCIPALS)

/* A child domain or a group. */
struct made {
	unsigned int parent;
	bool group;
	DECLARE_BITMAP(stands_for, RF_PRINCIPALS);
};

static struct made *made[RF_PRINCIPALS - RF_FIRST_MADE];
/* The number of each principal that is there. For one that has gone, minus the last. */
static int numbers[RF_PRINCIPALS] = { [RF_EVERYONE] = RINGFENCE_EVERYONE };

static_assert(RINGFENCE_EVERYONE == RF_EVERYONE);

#define for_each_made(principal) \
	for (unsigned int principal = RF_FIRST_MADE; principal < RF_EVERYONE; principal++)

/* NULL for a module, and for everyone. */
static struct made *node_of(unsigned int principal)
{
	return principal < RF_FIRST_MADE ? NULL : READ_ONCE(made[principal - RF_FIRST_MADE]);
}

int rf_tree_number(unsigned int principal)
{
	/* Pairs with publish(). */
	int number = smp_load_acquire(&numbers[principal]);

	return number > 0 ? number : -ESRCH;
}

/* The principal that a module's number names. */
int rf_tree_find(int number)
{
	return number > 0 && rf_tree_number(number % RF_PRINCIPALS) == number ?
		       number % RF_PRINCIPALS : -ESRCH;
}

static void publish(unsigned int principal)
{
	int generation = -numbers[principal] / RF_PRINCIPALS % GENERATIONS + 1;

	/* Whoever finds the number finds its domain. */
	smp_store_release(&numbers[principal], generation * RF_PRINCIPALS + principal);
}

/* The principals whose rights a domain has. NULL for a group. */
unsigned long *rf_tree_stands_for(unsigned int principal)
{
	struct made *node = node_of(principal);

	if (principal < RF_FIRST_MADE)
		return rf_domain(principal / 2)->stands_for;
	return node && !node->group ? node->stands_for : NULL;
}

/* A principal is its own descendant. */
bool rf_tree_descends(unsigned int principal, unsigned int ancestor)
{
	while (principal != ancestor && node_of(principal))
		principal = READ_ONCE(node_of(principal)->parent);
	return principal == ancestor;
}

/* The nearest ancestor that is not leaving, or else the module. */
unsigned int rf_tree_heir(unsigned int principal)
{
	while (node_of(principal) && test_bit(principal, rf_leaving))
		principal = READ_ONCE(node_of(principal)->parent);
	return principal;
}

/* Gives the new principal. */
int rf_tree_make(unsigned int parent, bool group)
{
	for_each_made(principal) {
		struct made *node;

		if (node_of(principal))
			continue;
		node = kzalloc(sizeof(*node), GFP_KERNEL);
		if (!node)
			return -ENOMEM;
		node->parent = parent;
		node->group = group;
		__set_bit(principal, node->stands_for);
		__set_bit(RF_EVERYONE, node->stands_for);
		WRITE_ONCE(made[principal - RF_FIRST_MADE], node);
		publish(principal);
		return principal;
	}
	return -ENOSPC;
}

static void enrol(unsigned int group, unsigned int member, bool joins)
{
	unsigned long *stands_for = rf_tree_stands_for(member);

	if (!stands_for || test_bit(group, stands_for) == joins)
		return;
	assign_bit(group, stands_for, joins);
	if (member < RF_FIRST_MADE)
		rf_codes_teach(rf_domain(member / 2));
}

int rf_tree_enrol(unsigned int actor, unsigned int group, unsigned int member, bool joins)
{
	struct made *node = node_of(group);

	if (!node || !node->group || !rf_tree_stands_for(member))
		return -EINVAL;
	if (!rf_tree_descends(group, actor) && (joins || member != actor))
		return -EPERM;
	enrol(group, member, joins);
	return 0;
}

static void disband(unsigned int group)
{
	struct rf_domain *domain;

	rf_for_each_domain(domain, rf_all_domains)
		enrol(group, rf_own_party(domain), false);
	for_each_made(principal)
		enrol(group, principal, false);
}

/* Deletes a set of principals. Their memory and their children go to their nearest ancestors. */
static void delete(const unsigned long *gone)
{
	unsigned long principal;

	for_each_set_bit(principal, gone, RF_PRINCIPALS)
		WRITE_ONCE(numbers[principal], -abs(numbers[principal]));
	/* Calls that had found them may still be giving them rights. */
	synchronize_rcu_expedited();
	bitmap_copy(rf_leaving, gone, RF_PRINCIPALS);
	rf_rights_purge();
	for_each_made(child)
		if (node_of(child) && !test_bit(child, gone))
			WRITE_ONCE(node_of(child)->parent, rf_tree_heir(node_of(child)->parent));
	bitmap_zero(rf_leaving, RF_PRINCIPALS);
	/* Others may still be on their way up the tree, or be reading the meaning of a code. */
	synchronize_rcu_expedited();
	for_each_set_bit(principal, gone, RF_PRINCIPALS) {
		struct made *node = node_of(principal);

		if (!node)
			continue;
		if (node->group)
			disband(principal);
		WRITE_ONCE(made[principal - RF_FIRST_MADE], NULL);
		kfree(node);
	}
}

/* Too large for the stack of a module's call. */
static DECLARE_BITMAP(doomed, RF_PRINCIPALS);

int rf_tree_free(unsigned int actor, unsigned int principal)
{
	if (!node_of(principal) || !rf_tree_descends(principal, actor))
		return -EPERM;
	bitmap_zero(doomed, RF_PRINCIPALS);
	__set_bit(principal, doomed);
	delete(doomed);
	return 0;
}

/* The domain must already be in the list of domains. */
void rf_tree_join(struct rf_domain *domain)
{
	rf_rights_join(domain);
	publish(rf_own_party(domain));
}

/* Takes away whatever a module, its circle and its descendants still have. */
void rf_tree_leave(struct rf_domain *domain)
{
	bitmap_zero(doomed, RF_PRINCIPALS);
	__set_bit(rf_own_party(domain), doomed);
	__set_bit(rf_circle_party(domain), doomed);
	for_each_made(principal)
		if (rf_tree_descends(principal, rf_own_party(domain)))
			__set_bit(principal, doomed);
	delete(doomed);
}
