// SPDX-License-Identifier: GPL-2.0-only
/*
 * Function pointers, in both directions. The address of a module's function is that
 * of a stub, which refuses the kernel until a contract binds it to a role. A module's
 * indirect call reaches only stubs of its kin, those to which the supervisor gives it
 * the gate right, and kernel functions with a gate.
 */
#include "compat.h"

#include <linux/rculist.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

struct callable {
	struct list_head list;
	unsigned long function;
	const struct rf_import *import;
};

struct rf_slot *rf_stub_slot(const struct rf_domain *domain, unsigned long stub)
{
	unsigned long offset = stub - domain->desc->stubs;

	if (offset % RF_STUB_SIZE || offset / RF_STUB_SIZE >= domain->desc->slot_count)
		return NULL;
	return &domain->desc->slots[offset / RF_STUB_SIZE];
}

/* The caller keeps the domains of the set from leaving. */
struct rf_domain *rf_stub_owner(const unsigned long *set, unsigned long stub,
				struct rf_slot **slot)
{
	struct rf_domain *owner;

	rf_for_each_domain(owner, set) {
		*slot = rf_stub_slot(owner, stub);
		if (*slot)
			return owner;
	}
	return NULL;
}

static const struct rf_import *find_import(struct rf_domain *domain, unsigned long function)
{
	const struct rf_module *desc = domain->desc;
	struct callable *callable;

	list_for_each_entry_rcu(callable, &domain->callables, list)
		if (callable->function == function)
			return callable->import;
	for (int i = 0; function && i < desc->import_count; i++)
		if (desc->imports[i].address == function)
			return &desc->imports[i];
	return NULL;
}

/* Under RCU. */
static bool is_denied(struct rf_domain *domain, unsigned long function)
{
	const struct rf_import *import;

	if (likely(!domain->restricted))
		return false;
	import = find_import(domain, function);
	return import && import->flags & RF_IMPORT_DENIED;
}

static bool has_gate_right(struct rf_domain *domain, unsigned long target)
{
	return rf_rights_reach(domain, RF_MAY_CALL, target, 1) ||
	       rf_passed_run(rf_frame(), RF_MAY_CALL, target, 1);
}

/* What its kin may call through a kernel object, a module may call through a gate of its own. */
static const struct rf_import *find_among_kin(struct rf_domain *domain, unsigned long function)
{
	const struct rf_module *desc = domain->desc;
	struct callable *callable;
	struct rf_domain *kin;

	rf_for_each_domain(kin, domain->kin)
		list_for_each_entry_rcu(callable, &kin->callables, list)
			for (int i = 0; callable->function == function && i < desc->import_count; i++)
				if (!desc->imports[i].address &&
				    !strcmp(desc->imports[i].name, callable->import->name))
					return &desc->imports[i];
	return NULL;
}

struct rf_route rf_resolve(struct rf_domain *domain, unsigned long target)
{
	const struct rf_import *import;
	struct rf_slot *slot;

	scoped_guard(rcu) {
		if (rf_stub_owner(domain->kin, target, &slot) && !is_denied(domain, target))
			return (struct rf_route){ slot->peer, (unsigned long)slot };
		import = find_import(domain, target) ?: find_among_kin(domain, target);
		if (!import && has_gate_right(domain, target) &&
		    rf_stub_owner(rf_all_domains, target, &slot))
			return (struct rf_route){ slot->peer, (unsigned long)slot };
	}
	if (import && import->gate)
		return (struct rf_route){ import->gate, target };
	rf_violation(domain, RF_CALL, target, 0, "indirect call to %pS, which it may not call",
		     (void *)target);
	return (struct rf_route){ target, 0 };
}
EXPORT_SYMBOL(rf_resolve);

void rf_callable(struct rf_domain *domain, unsigned long function,
		 const struct rf_import *import)
{
	struct callable *callable;
	unsigned long flags;

	scoped_guard(rcu) {
		if (!function || find_import(domain, function))
			return;
	}
	callable = kmalloc(sizeof(*callable), GFP_ATOMIC | __GFP_NOWARN);
	if (!callable)
		rf_out_of_memory(domain);
	*callable = (struct callable){ .function = function, .import = import };
	raw_spin_lock_irqsave(&domain->lock, flags);
	list_add_rcu(&callable->list, &domain->callables);
	raw_spin_unlock_irqrestore(&domain->lock, flags);
}
EXPORT_SYMBOL(rf_callable);

void rf_callables_forget(struct rf_domain *domain)
{
	struct callable *callable, *next;

	list_for_each_entry_safe(callable, next, &domain->callables, list)
		kfree(callable);
}

/* The same role, as another module has it. */
static const struct rf_role *role_in(const struct rf_module *desc, const struct rf_role *role)
{
	if (role >= desc->roles && role < desc->roles + desc->role_count)
		return role;
	for (int i = 0; i < desc->role_count; i++)
		if (!strcmp(desc->roles[i].name, role->name))
			return &desc->roles[i];
	return NULL;
}

/* A module lists only the kernel functions that it imports, and a table may be its kin's. */
static bool is_accepted(struct rf_domain *domain, unsigned long function,
			const struct rf_role *role)
{
	struct rf_domain *kin;

	rf_for_each_domain(kin, domain->kin) {
		const struct rf_role *theirs = role_in(kin->desc, role);

		for (int i = 0; theirs && theirs->accepted[i]; i++)
			if (theirs->accepted[i] == function)
				return true;
	}
	return false;
}

/* Why the function cannot take the role, or NULL. */
static const char *bind(struct rf_domain *domain, unsigned long function,
			const struct rf_role *role)
{
	struct rf_domain *owner;
	struct rf_slot *slot;
	unsigned long gate, old, spare;

	guard(rcu)();
	if (is_denied(domain, function))
		return "is denied by its profile";
	owner = rf_stub_owner(domain->kin, function, &slot);
	if (!owner)
		return is_accepted(domain, function, role) ? NULL :
							     "is not one of the module's functions";
	role = role_in(owner->desc, role);
	gate = role ? role->gate : 0;
	if (!gate)
		return "has no contract";
	/* Confined modules do not go through an export's stub, so it too can take a role. */
	spare = slot - owner->desc->slots < owner->desc->entry_count ? owner->desc->unbound :
								       slot->peer;
	old = READ_ONCE(slot->gate);
	if (old != gate)
		old = cmpxchg(&slot->gate, spare, gate);
	return old == gate || old == spare ? NULL : "already has another use";
}

void rf_callback(struct rf_domain *domain, unsigned long function, const struct rf_role *role)
{
	const char *fault = function ? bind(domain, function, role) : NULL;

	if (fault)
		rf_violation(domain, RF_CONTRACT, function, 0, "%ps, given as %s, %s",
			     (void *)function, role->name, fault);
}
EXPORT_SYMBOL(rf_callback);

void rf_table(struct rf_domain *domain, unsigned long table, const struct rf_role *roles,
	      unsigned long count)
{
	for (const struct rf_role *role = roles; role < roles + count; role++) {
		unsigned long function;

		if (get_kernel_nofault(function, (unsigned long *)(table + role->offset)))
			return rf_refuse(domain, "a table of functions cannot be read", table);
		rf_callback(domain, function, role);
	}
}
EXPORT_SYMBOL(rf_table);

void rf_unbound(struct rf_domain *domain)
{
	rf_violation(domain, RF_CALL, rf_frame()->slot->body, 0,
		     "the kernel called a function that no contract had handed to it");
}
EXPORT_SYMBOL(rf_unbound);

/* In the lasting part of the image of the module, or of one of its kin. */
unsigned long rf_inside(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	struct rf_domain *owner;

	guard(rcu)();
	rf_for_each_domain(owner, domain->kin)
		if (rf_in_lasting_data(owner->mod, start, size))
			return true;
	return false;
}
EXPORT_SYMBOL(rf_inside);

unsigned long rf_is_constant(struct rf_domain *domain, unsigned long address)
{
	struct rf_domain *owner;

	guard(rcu)();
	rf_for_each_domain(owner, domain->kin)
		if (rf_in_constants(owner->mod, address))
			return true;
	return false;
}
EXPORT_SYMBOL(rf_is_constant);

void rf_freeze(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	if (!rf_inside(domain, start, size))
		rf_violation(domain, RF_CONTRACT, start, size,
			     "a table that the kernel keeps must be in the module's static data");
	else if (!rf_freeze_span(start, size))
		rf_violation(domain, RF_CONTRACT, start, size,
			     "a table that the kernel keeps overlaps another of its objects");
}
EXPORT_SYMBOL(rf_freeze);
