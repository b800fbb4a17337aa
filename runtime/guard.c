// SPDX-License-Identifier: GPL-2.0-only
/*
 * Guards: pointers that lead the kernel to functions. No module may write one as it
 * likes, but the slow path of an 8-byte store lets through a value that passes the
 * guard's check. An object in a module's memory that no contract describes gets its
 * guards when it is first passed to the kernel, and has them until it is freed.
 */
#include "compat.h"
#include "seal.h"

#include <linux/uaccess.h>

/* Tables behind tables. */
#define MAX_DEPTH 6

static void check_value(struct rf_class *class, const struct rf_guard *guard,
			unsigned long object, unsigned long value, unsigned int depth)
{
	if (guard->role)
		rf_callback(class->domain, value, guard->role);
	else if (guard->hook && !guard->hook(value, object) && !rf_audit)
		rf_unwind();
	else if (guard->class && depth == MAX_DEPTH)
		rf_refuse(class->domain, "tables of functions are nested too deeply", value);
	else if (guard->class)
		rf_check_object(guard->class, value, true, depth + 1);
}

/* For an object that has just been sealed. */
void rf_check_guards(struct rf_class *class, unsigned long object)
{
	for (const struct rf_guard *guard = class->guards;
	     guard < class->guards + class->guard_count; guard++)
		check_value(class, guard, object, *(unsigned long *)(object + guard->offset), 0);
}

/* Kin have a guard each for one field. */
static bool is_same(const struct rf_guard *one, const struct rf_guard *other)
{
	if (one->role && other->role)
		return !strcmp(one->role->name, other->role->name);
	if (one->class && other->class)
		return one->class->type == other->class->type;
	return one->hook && other->hook;
}

static void end_guard(struct rf_seal *seal)
{
	rf_drop(seal->class, seal->span.start - seal->guard->offset);
	rf_end_seal(&rf_guards, seal);
}

void rf_guards_end(unsigned long start, unsigned long size)
{
	struct rf_seal *seal;

	while ((seal = rf_first_seal(&rf_guards, start, size)))
		end_guard(seal);
}

/* Those that a domain put in the memory of its kin. */
void rf_guards_forget(struct rf_domain *domain)
{
	struct rb_node *node, *next;

	guard(seals)();
	for (node = rb_first(&rf_guards); node; node = next) {
		struct rf_seal *seal = rb_entry(node, struct rf_seal, node);

		next = rb_next(node);
		if (seal->class->domain == domain)
			end_guard(seal);
	}
}

enum outcome { UNCHECKED, CHECKED, NO_MEMORY };

/* What is guarded or sealed already has been checked, or was written by the kernel. */
static enum outcome place(struct rf_class *class, const struct rf_guard *guard, unsigned long slot,
			  bool *placed)
{
	struct rf_seal *seal;
	bool sealed;

	guard(seals)();
	seal = rf_first_seal(&rf_guards, slot, sizeof(long));
	if (seal && seal->span.start == slot && is_same(seal->guard, guard))
		return CHECKED;
	sealed = !seal && rf_first_seal(&rf_seals, slot, sizeof(long));
	/* Otherwise it is constant, or frozen. */
	if (rf_belonging_run(class->domain, slot, sizeof(long)) < sizeof(long))
		return UNCHECKED;
	rf_guards_end(slot, sizeof(long));
	seal = rf_new_seal(&rf_guards, class, (struct rf_span){ slot, sizeof(long) });
	if (!seal)
		return NO_MEMORY;
	seal->guard = guard;
	*placed = true;
	return sealed ? CHECKED : UNCHECKED;
}

static bool can_guard(struct rf_class *class, unsigned long object)
{
	guard(seals)();
	return rf_can_seal(class->domain, object);
}

/* The object is in the module's memory. On a stack it is checked, but cannot be guarded. */
void rf_admit(struct rf_class *class, unsigned long object, unsigned int depth)
{
	bool is_known = rf_inside(class->domain, object, class->size);
	bool lasts = class->guard_count && (is_known || can_guard(class, object));

	for (const struct rf_guard *guard = class->guards;
	     guard < class->guards + class->guard_count; guard++) {
		unsigned long slot = object + guard->offset;
		enum outcome outcome = lasts ? place(class, guard, slot, &is_known) : UNCHECKED;

		if (outcome == NO_MEMORY)
			rf_out_of_memory(class->domain);
		if (outcome == UNCHECKED)
			check_value(class, guard, object, READ_ONCE(*(unsigned long *)slot), depth);
	}
	/* The end of any of its guards ends this record. */
	if (is_known && !class->field_count && rf_object_add(class, object))
		rf_out_of_memory(class->domain);
}

static bool find_placed(struct rf_domain *domain, unsigned long slot, struct rf_class **class,
			const struct rf_guard **guard)
{
	struct rf_seal *seal;

	if (!rf_may_be_sealed(slot, sizeof(long)))
		return false;
	guard(seals)();
	seal = rf_first_seal(&rf_guards, slot, sizeof(long));
	if (!seal || seal->span.start != slot || !rf_seal_is_of(seal, domain) ||
	    rf_first_seal(&rf_seals, slot, sizeof(long)))
		return false;
	*class = seal->class;
	*guard = seal->guard;
	return true;
}

static bool find_in(const struct rf_module *desc, unsigned long slot, struct rf_class **class,
		    const struct rf_guard **guard)
{
	for (*class = desc->classes; *class < desc->classes + desc->class_count; ++*class) {
		if (((*class)->flags & (RF_CLASS_OWN | RF_CLASS_PASSING)) == RF_CLASS_OWN)
			continue;
		for (*guard = (*class)->guards; *guard < (*class)->guards + (*class)->guard_count;
		     ++*guard)
			if (rf_has(*class, slot - (*guard)->offset))
				return true;
	}
	return false;
}

/* In an object whose contract names the guard. */
static bool find_declared(struct rf_domain *domain, unsigned long slot, struct rf_class **class,
			  const struct rf_guard **guard)
{
	struct rf_domain *library;

	if (find_in(domain->desc, slot, class, guard))
		return true;
	rf_for_each_domain(library, domain->needs)
		if (library != domain && find_in(library->desc, slot, class, guard))
			return true;
	return false;
}

/* False if the word has no guard. A value that does not pass is a violation. */
bool rf_guard_allows(struct rf_domain *domain, unsigned long slot, unsigned long value)
{
	const struct rf_guard *guard;
	struct rf_class *class;

	if (slot % sizeof(long) || (!find_placed(domain, slot, &class, &guard) &&
				    !find_declared(domain, slot, &class, &guard)))
		return false;
	/* The fault is the writer's, whoever placed the guard. */
	if (guard->role)
		rf_callback(domain, value, guard->role);
	else
		check_value(class, guard, slot - guard->offset, value, 0);
	return true;
}
