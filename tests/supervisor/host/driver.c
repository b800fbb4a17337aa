// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs the supervisor on the host. Reads "VERB ACTOR TARGET OFFSET SIZE RIGHT" lines, in which
 * domains are slots, and answers each with its outcome and with what every domain may then do.
 * Argument: how many other modules to load first, to use up codes.
 */
#include "supervisor.h"

#include <stdio.h>

enum { MODULES = 4, SLOTS = 12, WINDOW = 384 };

struct rf_domain *rf_domains[RF_MAX_DOMAINS];
DECLARE_BITMAP(rf_all_domains, RF_MAX_DOMAINS);
unsigned int rf_domain_limit;
unsigned long rf_shadow_offset, rf_shadow_floor = 0xffff800000000000;
bool starving;

static _Alignas(PAGE_SIZE) u8 shadow[2 * PAGE_SIZE];
static int numbers[SLOTS] = { [SLOTS - 1] = RINGFENCE_EVERYONE };
/* It lies across two pages. */
static unsigned long window;

bool rf_shadow_back(u8 *at, unsigned long size)
{
	return true;
}

void rf_shadow_refresh(const u8 *at)
{
}

void rf_shadow_each(void (*action)(const u8 *shadow, unsigned long address, void *data),
		    void *data)
{
	action(shadow, rf_shadow_floor, data);
}

static struct rf_domain *module_in(int slot)
{
	return rf_domain(rf_tree_find(numbers[slot]) / 2);
}

/* A library's group is its circle. */
static int load(struct rf_domain *library, bool is_library)
{
	struct rf_domain *domain = calloc(1, sizeof(*domain));

	while (rf_domain(domain->id))
		domain->id++;
	domain->desc = calloc(1, sizeof(*domain->desc));
	domain->group = is_library ? rf_circle_party(domain) : rf_own_party(domain);
	set_bit(domain->id, domain->needs);
	if (library) {
		set_bit(library->id, domain->needs);
		domain->group = library->group;
	}
	rf_domains[domain->id] = domain;
	set_bit(domain->id, rf_all_domains);
	rf_domain_limit += domain->id == rf_domain_limit;
	rf_tree_join(domain);
	return rf_tree_number(rf_own_party(domain));
}

/* The first is a library, which the second uses. */
static void load_slot(int slot)
{
	numbers[slot] = load(slot == 1 ? module_in(0) : NULL, slot == 0);
}

static void unload(struct rf_domain *domain)
{
	rf_tree_leave(domain);
	clear_bit(domain->id, rf_all_domains);
	rf_domains[domain->id] = NULL;
	free(domain->desc);
	free(domain);
}

static int made(int slot, int principal)
{
	if (principal >= 0)
		numbers[slot] = rf_tree_number(principal);
	return min(principal, 0);
}

static int obey(char verb, int a, int t, unsigned long start, unsigned long size, int right)
{
	int actor = rf_tree_find(numbers[a]), target = rf_tree_find(numbers[t]);
	struct rf_request request = { RF_PROTECT, actor, target, right };

	if (actor < 0 || (target < 0 && strchr("xpD+-", verb)))
		return -ESRCH;
	switch (verb) {
	case 'a': return -!rf_rights_assign(actor, start, size);
	case 'f': return rf_rights_revoke(start, size), 0;
	case 'g': return -!rf_rights_grant(actor, start, size);
	case 'w': return rf_rights_withdraw(actor, start, size), 0;
	case 'c': return -!rf_rights_grant(module_in(0)->group, start, size);
	case 's': return -!rf_rights_grant(rf_party(RF_SHOWN, actor), start, size);
	case 'h': return rf_rights_withdraw(rf_party(RF_SHOWN, actor), start, size), 0;
	case 'A': return rf_rights_revoke(start, size),
			 -!rf_rights_grant(rf_party(RF_AUTHOR, actor), start, size);
	case 'x': return rf_supervise(request, start, size);
	case 'p': return request.verb = RF_ALLOCATE, rf_supervise(request, start, size);
	case 'P': return rf_supervise((struct rf_request){ RF_RELEASE, actor, actor }, start, size);
	case 'd': return made(t, rf_subdivide(actor, start, size, right));
	case 'G': return made(t, rf_tree_make(actor, true));
	case 'D': return rf_tree_free(actor, target);
	case '+':
	case '-': return rf_tree_find(numbers[right]) < 0 ? -ESRCH :
			 rf_tree_enrol(actor, target, rf_tree_find(numbers[right]), verb == '+');
	case 'R': return unload(module_in(a)), load_slot(a), 0;
	case 't': return rf_rights_tidy(), 0;
	case 'S': return starving = right, 0;
	default: return -ENOSYS;
	}
}

static unsigned long reach(int slot, int access, unsigned long at, unsigned long size)
{
	if (slot >= MODULES)
		return rf_principals_reach(rf_tree_stands_for(rf_tree_find(numbers[slot])), access,
					   at, size);
	return access == RF_MAY_WRITE ? rf_rights_run(module_in(slot), at, size) :
					rf_rights_reach(module_in(slot), access, at, size);
}

/* What the checks in a module's code would pass, the exact answer must pass too. */
static void print_tagged(const struct rf_domain *domain)
{
	for (unsigned long at = window; at < window + WINDOW; at++) {
		u8 code = *rf_shadow(at), run = domain->desc->runs[code * 8 + at % 8];

		assert(code == RF_SPILLED ? !run : run == rf_rights_run(domain, at, 8 - at % 8));
		if (code == (u8)domain->own_word || code == (u8)domain->group_word)
			assert(run == 8 - at % 8);
		if (code == (u8)domain->own_word && !(at % 8))
			printf(" %lu", at - window);
	}
}

static void print_rights(int slot)
{
	for (int access = 0; access < RF_ACCESSES; access++) {
		printf(" |");
		for (unsigned long at = 0, run; at < WINDOW; at += run ?: 1) {
			run = reach(slot, access, window + at, WINDOW - at);
			if (run)
				printf(" %lu+%lu", at, run);
		}
	}
	printf(" |");
	if (slot < MODULES)
		print_tagged(module_in(slot));
}

int main(int count, char **arguments)
{
	int actor, target, right;
	unsigned long offset, size;
	struct rf_domain *domain;
	char verb;

	rf_shadow_offset = (unsigned long)shadow - (rf_shadow_floor >> 3);
	window = rf_shadow_floor + PAGE_SIZE - 24;
	assert(!rf_rights_init());
	for (int left = atoi(arguments[1]); left; left--)
		load(NULL, false);
	for (int slot = 0; slot < MODULES; slot++)
		load_slot(slot);

	while (scanf(" %c %d %d %lu %lu %d", &verb, &actor, &target, &offset, &size, &right) == 6) {
		printf("%d", obey(verb, actor, target, window + offset, size, right));
		for (int slot = 0; slot < SLOTS; slot++) {
			int principal = rf_tree_find(numbers[slot]);

			if (principal < 0 || !rf_tree_stands_for(principal))
				continue;
			printf(" ;%d", slot);
			print_rights(slot);
		}
		printf("\n");
	}

	/* With its domains, every claim, sheet and code must go. */
	for (int slot = MODULES; slot--;)
		unload(module_in(slot));
	rf_rights_tidy();
	assert(rf_same_bytes(shadow, 0, sizeof(shadow)) == sizeof(shadow) && !*shadow);
	assert(!rf_spill_bytes());
	for (int code = 0; code < RF_CODES; code++) {
		domain = rf_domain(rf_principal_in(rf_meanings[code][0]) / 2 % RF_MAX_DOMAINS);
		assert(!rf_meanings[code][0] || (domain && (u8)domain->own_word == code));
	}
	return 0;
}
