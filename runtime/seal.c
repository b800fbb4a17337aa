// SPDX-License-Identifier: GPL-2.0-only
/*
 * Kernel objects that lie in a module's memory: timers, work, mutexes, devices. The
 * kernel follows the pointers in them, so each is sealed against the module, and then
 * checked, when the kernel first gets it. It is unsealed when a contract says that the
 * kernel has let go, or when the module writes or frees it while it is idle.
 */
#include "seal.h"

#include <linux/mm.h>

static struct rf_seal *first_in(unsigned long start, unsigned long size)
{
	return rf_first_seal(&rf_seals, start, size);
}

static void unseal(struct rf_seal *seal)
{
	rf_drop(seal->class, seal->span.start);
	rf_end_seal(&rf_seals, seal);
}

/* Unseals what lies in a range. False if something in it must stay sealed. */
bool rf_unseal_idle(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	struct rf_seal *seal;

	guard(seals)();
	while ((seal = first_in(start, size))) {
		struct rf_class *class = seal->class;

		if (!(rf_is_kin(domain, class->domain) || rf_seal_is_of(seal, domain)) ||
		    !class->idle || !class->idle(seal->span.start, 0))
			return false;
		unseal(seal);
	}
	return true;
}

/* For memory that is to be freed. False if the kernel is still using something in it. */
bool rf_vacate(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	guard(seals)();
	if (!rf_unseal_idle(domain, start, size))
		return false;
	rf_guards_end(start, size);
	return true;
}

void rf_unseal_all(unsigned long start, unsigned long size)
{
	struct rf_seal *seal;

	guard(seals)();
	while ((seal = first_in(start, size)))
		unseal(seal);
	rf_guards_end(start, size);
}

void rf_restore(struct rf_class *class, unsigned long address)
{
	struct rf_seal *seal;

	guard(seals)();
	seal = first_in(address, 1);
	if (seal && seal->span.start == address && seal->class->type == class->type &&
	    rf_is_kin(class->domain, seal->class->domain))
		unseal(seal);
}
EXPORT_SYMBOL(rf_restore);

/* Stacks are in vmalloc memory, and are the only part of it that is granted with no object. */
bool rf_lasts(struct rf_domain *domain, unsigned long address)
{
	struct rf_object *object;
	struct rf_domain *holder;
	bool found = false;

	if (rf_on_stack(address))
		return false;
	if (!is_vmalloc_addr((void *)address))
		return true;
	guard(rcu)();
	rf_for_each_domain(holder, domain->kin) {
		raw_spin_lock(&holder->lock);
		list_for_each_entry(object, &holder->listed, list)
			found |= rf_within(address, 1, object->start, object->size);
		raw_spin_unlock(&holder->lock);
	}
	return found;
}

static bool in_field_of(struct rf_class *class, unsigned long address)
{
	for (int i = 0; i < class->field_count; i++) {
		const struct rf_span *field = &class->fields[i];

		for (unsigned long at = field->start & ~7; at < field->start + field->size; at += 8)
			if (rf_holds(class, (address & ~7) - at))
				return true;
	}
	return false;
}

/* Lent fields go back to the kernel with their object, and nothing then looks for seals. */
static bool is_lent(struct rf_domain *domain, unsigned long address)
{
	struct rf_domain *holder;

	if (rf_on_stack(address) || (!first_in(address, 1) && rf_in_own_slab(domain, address)))
		return false;
	guard(rcu)();
	rf_for_each_domain(holder, domain->kin) {
		for (int i = 0; i < holder->desc->class_count; i++) {
			struct rf_class *class = &holder->desc->classes[i];

			if (class->field_count &&
			    /* Pairs with rf_classes_join(). */
			    smp_load_acquire(&holder->class_of[class->type]) == class &&
			    in_field_of(class, address))
				return true;
		}
	}
	return false;
}

bool rf_can_seal(struct rf_domain *domain, unsigned long address)
{
	return rf_lasts(domain, address) && !is_lent(domain, address);
}

static bool lend_fields(const struct rf_seal *seal)
{
	for (int i = 0; i < seal->party_count; i++)
		if (!rf_lend_fields(seal->class, seal->parties[i], seal->span.start))
			return false;
	return true;
}

static int try_seal(struct rf_class *class, unsigned long address)
{
	struct rf_seal *seal;

	guard(seals)();
	if (rf_holds(class, address))
		return 0;
	if (rf_belonging_run(class->domain, address, class->size) < class->size ||
	    first_in(address, class->size) || is_lent(class->domain, address))
		return -EPERM;
	if (!rf_lasts(class->domain, address) &&
	    !(class->flags & RF_CLASS_STACK && rf_on_stack(address)))
		return -ESTALE;
	seal = rf_new_seal(&rf_seals, class, (struct rf_span){ address, class->size });
	if (!seal)
		return -ENOMEM;
	if (class->valid && !class->valid(address, 0)) {
		unseal(seal);
		return -EINVAL;
	}
	if (!lend_fields(seal) || rf_object_add(class, address)) {
		unseal(seal);
		return -ENOMEM;
	}
	return 0;
}

void rf_adopt(struct rf_class *class, unsigned long address)
{
	struct rf_domain *domain = class->domain;
	int error;

	if (rf_reaches(class, address, class->flags & RF_CLASS_REACHED))
		return;
	error = try_seal(class, address);
	/* The memory may have held an object of another type. */
	if (error == -EPERM && rf_unseal_idle(domain, address, class->size))
		error = try_seal(class, address);
	if (!error)
		rf_check_guards(class, address);
	else if (error == -ENOMEM)
		rf_out_of_memory(domain);
	else if (error == -EPERM)
		rf_violation(domain, RF_CONTRACT, address, class->size,
			     "not a %s in the module's own memory", class->name);
	else if (error == -ESTALE)
		rf_violation(domain, RF_CONTRACT, address, class->size,
			     "a %s on a stack could be gone while the kernel uses it", class->name);
	else if (error && !rf_audit)
		rf_unwind();
}
EXPORT_SYMBOL(rf_adopt);

/* Takes a range away for good. Inside a seal it would come back with the rest. */
bool rf_freeze_span(unsigned long start, unsigned long size)
{
	guard(seals)();
	if (first_in(start, size))
		return false;
	rf_guards_end(start, size);
	rf_rights_revoke(start, size);
	return true;
}
