// SPDX-License-Identifier: GPL-2.0-only
/*
 * Kernel objects that lie in a module's memory: timers, work, mutexes, devices. The
 * kernel follows the pointers in them, so each is sealed against the module, and then
 * checked, when the kernel first gets it. It is unsealed when a contract says that the
 * kernel has let go, or when the module writes or frees it while it is idle.
 */
#include "ringfence.h"

#include <linux/mm.h>
#include <linux/slab.h>

struct seal {
	struct rb_node node;
	struct rf_span span;
	struct rf_class *class;
	/* Whose the memory was. */
	unsigned int party;
};

unsigned int rf_seal_filter[RF_SEAL_FILTER] __read_mostly;
static arch_spinlock_t seals_lock = __ARCH_SPIN_LOCK_UNLOCKED;
/* No two overlap. */
static struct rb_root seals;
static DEFINE_PER_CPU(unsigned int, depth);

/* The lock nests, because hooks run under it and their primitives take it too. */
static unsigned long lock_seals(void)
{
	unsigned long flags;

	local_irq_save(flags);
	if (__this_cpu_inc_return(depth) == 1)
		arch_spin_lock(&seals_lock);
	return flags;
}

static void unlock_seals(unsigned long flags)
{
	if (!__this_cpu_dec_return(depth))
		arch_spin_unlock(&seals_lock);
	local_irq_restore(flags);
}

DEFINE_LOCK_GUARD_0(seals, _T->flags = lock_seals(), unlock_seals(_T->flags), unsigned long flags)

static int compare(const void *key, const struct rb_node *node)
{
	const struct rf_span *span = key, *other = &rb_entry(node, struct seal, node)->span;

	if (span->start >= other->start)
		return span->start - other->start >= other->size;
	return -(other->start - span->start >= span->size);
}

static bool before(struct rb_node *node, const struct rb_node *other)
{
	return compare(&rb_entry(node, struct seal, node)->span, other) < 0;
}

static struct seal *first_in(unsigned long start, unsigned long size)
{
	struct rf_span span = { start, size };

	return rb_entry_safe(rb_find_first(&span, &seals, compare), struct seal, node);
}

static void count_in_filter(const struct seal *seal, int change)
{
	unsigned long last = seal->span.start + seal->span.size - 1;

	for (unsigned long page = seal->span.start >> PAGE_SHIFT; page <= last >> PAGE_SHIFT; page++)
		rf_seal_filter[page % RF_SEAL_FILTER] += change;
}

static void unseal(struct seal *seal)
{
	rf_drop(seal->class, seal->span.start);
	rf_rights_grant(seal->party, seal->span.start, seal->span.size);
	rb_erase(&seal->node, &seals);
	count_in_filter(seal, -1);
	kfree(seal);
}

/* Unseals what lies in a range. False if something in it must stay sealed. */
bool rf_unseal_idle(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	struct seal *seal;

	guard(seals)();
	while ((seal = first_in(start, size))) {
		struct rf_class *class = seal->class;

		if (!rf_is_kin(domain, class->domain) || !class->idle ||
		    !class->idle(seal->span.start, 0))
			return false;
		unseal(seal);
	}
	return true;
}

/* How many bytes from the start lie in an object that was sealed in its own or its kin's memory. */
unsigned long rf_sealed_run(const struct rf_domain *domain, unsigned long start)
{
	struct seal *seal;

	guard(seals)();
	seal = first_in(start, 1);
	if (!seal || !rf_is_kin(domain, seal->class->domain))
		return 0;
	return seal->span.start + seal->span.size - start;
}

void rf_unseal_all(unsigned long start, unsigned long size)
{
	struct seal *seal;

	guard(seals)();
	while ((seal = first_in(start, size)))
		unseal(seal);
}

void rf_restore(struct rf_class *class, unsigned long address)
{
	struct seal *seal;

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

	if (rf_on_stack(address))
		return false;
	guard(rcu)();
	rf_for_each_domain(holder, domain->kin) {
		for (int type = 0; type < RF_MAX_CLASSES; type++) {
			/* Pairs with rf_classes_join(). */
			struct rf_class *class = smp_load_acquire(&holder->class_of[type]);

			if (class && in_field_of(class, address))
				return true;
		}
	}
	return false;
}

static int try_seal(struct rf_class *class, unsigned long address)
{
	struct seal *seal;

	guard(seals)();
	if (rf_holds(class, address))
		return 0;
	if (rf_owned_run(class->domain, address, class->size) < class->size ||
	    first_in(address, class->size) || is_lent(class->domain, address))
		return -EPERM;
	if (!rf_lasts(class->domain, address) &&
	    !(class->flags & RF_CLASS_STACK && rf_on_stack(address)))
		return -ESTALE;
	seal = kmalloc(sizeof(*seal), GFP_ATOMIC | __GFP_NOWARN);
	if (!seal)
		return -ENOMEM;
	seal->span = (struct rf_span){ address, class->size };
	seal->class = class;
	seal->party = rf_party_at(class->domain, address);
	rb_add(&seal->node, &seals, before);
	count_in_filter(seal, 1);
	rf_rights_revoke(address, class->size);

	if (class->valid && !class->valid(address, 0)) {
		unseal(seal);
		return -EINVAL;
	}
	if (!rf_lend_fields(class, seal->party, address) || rf_object_add(class, address)) {
		unseal(seal);
		return -ENOMEM;
	}
	return 0;
}

void rf_adopt(struct rf_class *class, unsigned long address)
{
	struct rf_domain *domain = class->domain;
	int error = try_seal(class, address);

	/* The memory may have held an object of another type. */
	if (error == -EPERM && rf_unseal_idle(domain, address, class->size))
		error = try_seal(class, address);
	if (error == -ENOMEM)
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
	rf_rights_revoke(start, size);
	return true;
}
