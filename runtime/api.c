// SPDX-License-Identifier: GPL-2.0-only
/*
 * The supervisor's calls, as gates make them. Who is asking comes from the newest frame, which
 * the module cannot write; every argument is the module's word, and is not trusted.
 */
#include "supervisor.h"

#include <linux/uaccess.h>

static int actor(void)
{
	return rf_actor_in(rf_frame());
}

static int caller(void)
{
	struct rf_frame *frame = rf_frame();

	return rf_called_by_module(frame) ? rf_actor_in(frame->outer) : -ESRCH;
}

/* Brings a range that is not on this thread's stack to where its claims can be judged. */
static int prepare(unsigned long start, unsigned long size)
{
	struct rf_domain *domain = rf_frame_domain(rf_frame());
	const struct rf_module *desc = domain->desc;

	if (!rf_is_shadowed(start, size))
		return -EINVAL;
	if (rf_within(start, size, desc->stubs, desc->slot_count * RF_STUB_SIZE) &&
	    !rf_rights_grant(rf_party(RF_AUTHOR, rf_own_party(domain)), start, size))
		return -ENOMEM;
	/* Another thread's local variables. */
	if (rf_owned_run(domain, start, 1) && !rf_lasts(domain, start))
		return -EPERM;
	if (rf_may_be_sealed(start, size) && !rf_unseal_idle(domain, start, size))
		return -EPERM;
	return 0;
}

/* Under RCU. The actor and the target may be errors. */
static int supervise(enum rf_verb verb, int target, enum ringfence_right right,
		     unsigned long start, unsigned long size)
{
	int self = actor();
	struct rf_request request = { verb, self, target, right };

	if (self < 0 || target < 0)
		return -ESRCH;
	if (rf_on_stack(start))
		return rf_pass_stack(request, start, size);
	return prepare(start, size) ?: rf_supervise(request, start, size);
}

static int number_of(int principal)
{
	return principal < 0 ? principal : rf_tree_number(principal);
}

int rf_mprot(unsigned long start, size_t size, enum ringfence_right right)
{
	guard(rcu)();
	return supervise(RF_PROTECT, actor(), right, start, size);
}
EXPORT_SYMBOL(rf_mprot);

int rf_mprot_export(unsigned long start, size_t size, enum ringfence_right right, int pd)
{
	guard(rcu)();
	return supervise(RF_PROTECT, rf_tree_find(pd), right, start, size);
}
EXPORT_SYMBOL(rf_mprot_export);

int rf_perm_alloc(unsigned long start, size_t size)
{
	guard(rcu)();
	return supervise(RF_ALLOCATE, caller(), RINGFENCE_NONE, start, size);
}
EXPORT_SYMBOL(rf_perm_alloc);

int rf_perm_free(unsigned long start, size_t size)
{
	guard(rcu)();
	return supervise(RF_RELEASE, actor(), RINGFENCE_NONE, start, size);
}
EXPORT_SYMBOL(rf_perm_free);

/* Gives the actor, with the domains' mutex held unless it is an error. */
static int lock_tree(void)
{
	int self;

	if (!rf_may_sleep())
		return -EAGAIN;
	mutex_lock(&rf_domains_mutex);
	self = actor();
	if (self < 0)
		mutex_unlock(&rf_domains_mutex);
	return self;
}

static int unlock_tree(int result)
{
	mutex_unlock(&rf_domains_mutex);
	return result;
}

int rf_pd_subdivide(unsigned long start, size_t size, enum ringfence_right right)
{
	int error = rf_on_stack(start) ? -EINVAL : prepare(start, size);
	int self = error ?: lock_tree();

	return self < 0 ? self : unlock_tree(number_of(rf_subdivide(self, start, size, right)));
}
EXPORT_SYMBOL(rf_pd_subdivide);

int rf_pd_free(int pd)
{
	int self = lock_tree(), principal = rf_tree_find(pd);

	if (self < 0)
		return self;
	return unlock_tree(principal < 0 ? principal : rf_tree_free(self, principal));
}
EXPORT_SYMBOL(rf_pd_free);

int rf_pd_enter(int pd)
{
	int principal;

	guard(rcu)();
	principal = rf_tree_find(pd);
	if (principal < 0)
		return principal;
	if (!rf_tree_stands_for(principal))
		return -EINVAL;
	if (!rf_tree_descends(principal, rf_own_party(rf_frame_domain(rf_frame()))))
		return -EPERM;
	return rf_pass_enter(pd);
}
EXPORT_SYMBOL(rf_pd_enter);

int rf_pd_leave(void)
{
	return rf_pass_enter(0);
}
EXPORT_SYMBOL(rf_pd_leave);

int rf_pd_self(void)
{
	guard(rcu)();
	return number_of(actor());
}
EXPORT_SYMBOL(rf_pd_self);

int rf_pd_caller(void)
{
	guard(rcu)();
	return number_of(caller());
}
EXPORT_SYMBOL(rf_pd_caller);

int rf_pd_find(const char *module)
{
	char name[MODULE_NAME_LEN] = "";
	struct rf_domain *domain;

	for (int i = 0; i < sizeof(name) - 1 && (!i || name[i - 1]); i++)
		if (get_kernel_nofault(name[i], module + i))
			return -EINVAL;
	guard(rcu)();
	rf_for_each_domain(domain, rf_all_domains)
		if (!strcmp(domain->mod->name, name))
			return rf_tree_number(rf_own_party(domain));
	return -ESRCH;
}
EXPORT_SYMBOL(rf_pd_find);

int rf_group_create(void)
{
	int self = lock_tree();

	return self < 0 ? self : unlock_tree(number_of(rf_tree_make(self, true)));
}
EXPORT_SYMBOL(rf_group_create);

static int enrol(int group, int pd, bool joins)
{
	int self = lock_tree(), into = rf_tree_find(group), member = rf_tree_find(pd);

	if (self < 0)
		return self;
	return unlock_tree(into < 0 || member < 0 ? -ESRCH :
						    rf_tree_enrol(self, into, member, joins));
}

int rf_group_add(int group, int pd)
{
	return enrol(group, pd, true);
}
EXPORT_SYMBOL(rf_group_add);

int rf_group_remove(int group, int pd)
{
	return enrol(group, pd, false);
}
EXPORT_SYMBOL(rf_group_remove);

/*
 * What a module links against. Only one that is not confined gets here, and the newest frame,
 * if it has one, is then somebody else's.
 */
#define UNCONFINED(name, ...) \
	int ringfence_##name(__VA_ARGS__) { return -ENODEV; } EXPORT_SYMBOL(ringfence_##name)

UNCONFINED(mprot, const void *start, size_t size, enum ringfence_right right);
UNCONFINED(mprot_export, const void *start, size_t size, enum ringfence_right right, int pd);
UNCONFINED(perm_alloc, const void *start, size_t size);
UNCONFINED(perm_free, const void *start, size_t size);
UNCONFINED(pd_subdivide, const void *start, size_t size, enum ringfence_right right);
UNCONFINED(pd_free, int pd);
UNCONFINED(pd_enter, int pd);
UNCONFINED(pd_leave, void);
UNCONFINED(pd_self, void);
UNCONFINED(pd_caller, void);
UNCONFINED(pd_find, const char *module);
UNCONFINED(group_create, void);
UNCONFINED(group_add, int group, int pd);
UNCONFINED(group_remove, int group, int pd);
