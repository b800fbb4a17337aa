// SPDX-License-Identifier: GPL-2.0-only
/*
 * The short cut for objects that come and go with every packet or request. A brief
 * class has a table with one slot for each hash of an address. Whoever swaps BUSY into
 * a slot owns it, and nobody waits for one: whatever does not fit, or is at all unusual,
 * goes to the general table in object.c.
 */
#include "shadow.h"

#include <linux/slab.h>

#define SLOTS (1UL << (32 - RF_BRIEF_SHIFT))
/* Both hash to the first slot, which is never used and so holds neither. */
#define VACANT 0UL
#define BUSY BIT(32)
#define RETIRED 1UL

static __always_inline bool claim(struct rf_brief *slot, unsigned long expected)
{
	return try_cmpxchg(&slot->address, &expected, BUSY);
}

static __always_inline void release(struct rf_brief *slot, unsigned long address)
{
	/* Pairs with claim(), and with the readers of a slot's range. */
	smp_store_release(&slot->address, address);
}

static noinline void give_slowly(struct rf_class *class, unsigned long address,
				 struct rf_brief *slot)
{
	unsigned long start = slot->start, size = slot->size;

	release(slot, VACANT);
	rf_give(class, address, start, size);
}

void rf_give_brief(struct rf_class *class, unsigned long address, unsigned long start,
		   unsigned long size)
{
	struct rf_brief *slot = rf_brief_slot(class, address);

	if (unlikely((address | start | size) % 8 || size >= class->brief_limit ||
		     (size && (start < rf_shadow_floor || start >= VMALLOC_START)) ||
		     !claim(slot, VACANT)))
		return rf_give(class, address, start, size);
	slot->start = start;
	slot->size = size;
	slot->class = class;
	if ((size && unlikely(!rf_shadow_try_fill(rf_shadow(start), class->word, size / 8))) ||
	    (class->pattern_size && unlikely(!rf_shadow_try_copy(rf_fields_shadow(class, address),
								 class->pattern,
								 class->pattern_size))))
		return give_slowly(class, address, slot);
	release(slot, address);
}
EXPORT_SYMBOL(rf_give_brief);

/* A part of its shadow was cleared by another's free, and has been given back. */
static noinline unsigned long vacate_slowly(struct rf_class *class, unsigned long address,
					    struct rf_brief *slot)
{
	unsigned long size = slot->size;

	rf_rights_revoke(slot->start, size);
	for (int i = 0; i < class->field_count; i++)
		rf_rights_revoke(address + class->fields[i].start, class->fields[i].size);
	release(slot, VACANT);
	return rf_lend_again(class, address, size);
}

/* The slot must have been claimed. */
static __always_inline unsigned long vacate(struct rf_class *class, unsigned long address,
					    struct rf_brief *slot)
{
	unsigned long size = slot->size;

	if ((size && unlikely(!rf_shadow_try_fill(rf_shadow(slot->start), 0, size / 8))) ||
	    (class->pattern_size && unlikely(!rf_shadow_try_fill(rf_fields_shadow(class, address), 0,
								 class->pattern_size))))
		return vacate_slowly(class, address, slot);
	release(slot, VACANT);
	if (unlikely(READ_ONCE(slot->displaced)))
		return rf_lend_again(class, address, size);
	return size;
}

unsigned long rf_take_brief(struct rf_class *class, unsigned long address)
{
	struct rf_brief *slot = rf_brief_slot(class, address);

	if (likely(claim(slot, address))) {
		if (likely(!rf_may_be_sealed(slot->start, slot->size)))
			return vacate(class, address, slot);
		release(slot, address);
	}
	return rf_take(class, address);
}
EXPORT_SYMBOL(rf_take_brief);

/* The class, of the domain's own or of its kin's, whose slot has the address. Under RCU. */
static struct rf_class *holder_of(struct rf_class *class, unsigned long address)
{
	struct rf_domain *kin;

	rf_for_each_domain(kin, class->domain->kin) {
		struct rf_class *other = READ_ONCE(kin->class_of[class->type]);

		if (other && rf_in_slot(other, address))
			return other;
	}
	return NULL;
}

/* The size of the memory that came with an object, or -ENOENT. */
long rf_brief_measure(struct rf_class *class, unsigned long address)
{
	guard(rcu)();
	class = holder_of(class, address);
	return class ? (long)READ_ONCE(rf_brief_slot(class, address)->size) : -ENOENT;
}

/* The same, and takes it away; or -EBUSY, if asked to say which memory may hold a seal. */
long rf_brief_remove(struct rf_class *class, unsigned long address, struct rf_span *busy)
{
	struct rf_brief *slot;

	guard(rcu)();
	class = holder_of(class, address);
	slot = class ? rf_brief_slot(class, address) : NULL;
	if (!slot || !claim(slot, address))
		return -ENOENT;
	if (!busy || !rf_may_be_sealed(slot->start, slot->size))
		return vacate(class, address, slot);
	*busy = (struct rf_span){ slot->start, slot->size };
	release(slot, address);
	return -EBUSY;
}

static bool find_in(struct rf_class *class, rf_match_t match, void *data)
{
	for (struct rf_brief *slot = class->brief + 1; slot < class->brief + SLOTS; slot++) {
		/* Pairs with release(). */
		struct rf_object object = { .address = smp_load_acquire(&slot->address) };

		object.class = slot->class;
		object.start = slot->start;
		object.size = slot->size;
		if (object.address != VACANT && object.address != BUSY && match(&object, data))
			return true;
	}
	return false;
}

bool rf_brief_find(rf_match_t match, void *data)
{
	struct rf_domain *domain;

	guard(rcu)();
	rf_for_each_domain(domain, rf_all_domains) {
		for (int type = 0; type < RF_MAX_CLASSES; type++) {
			struct rf_class *class = READ_ONCE(domain->class_of[type]);

			if (class && class->owns_brief && find_in(class, match, data))
				return true;
		}
	}
	return false;
}

/* A circle has one table, its library's, so that each member finds what another gave. */
int rf_brief_join(struct rf_class *class)
{
	const struct rf_class *library = rf_domain(class->party / 2)->class_of[class->type];

	if (class->listed || class->flags & RF_CLASS_EMBEDDED)
		return -EINVAL;
	/* A slot's rights are written as codes, and there may be none to spare. */
	if ((u8)class->word != RF_NO_TAG && (class->pattern || !class->pattern_size))
		class->brief_limit = U16_MAX + 1;
	/* Views end only with a record in the general table. */
	if (class->domain->desc->reads)
		class->brief_limit = 0;
	if (library && library->party == class->party && library->brief &&
	    library->pattern_origin == class->pattern_origin &&
	    library->pattern_size == class->pattern_size) {
		class->brief = library->brief;
		return 0;
	}
	class->brief = kvcalloc(SLOTS, sizeof(*class->brief), GFP_KERNEL);
	if (!class->brief)
		return -ENOMEM;
	class->brief->address = RETIRED;
	class->owns_brief = true;
	rf_account(RF_FOR_OBJECTS, RF_BRIEF_BYTES);
	return 0;
}
