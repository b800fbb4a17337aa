// SPDX-License-Identifier: GPL-2.0-only
/*
 * The objects that domains hold, by address and type. A domain may use what its kin
 * hold. Gates look in the domain's cache first; it is filled and emptied under the
 * object's bucket lock.
 */
#include "shadow.h"

#include <linux/hash.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/stop_machine.h>

#define SPARE_OBJECTS 256
#define FIRST_BUCKET_BITS 13
/* Shadow for more than this is backed before interrupts go off. */
#define LARGE (8 * PAGE_SIZE)

struct spares {
	struct hlist_bl_node *first;
	unsigned int count;
};

/* These change only while the machine is stopped, so they are read with interrupts off. */
static struct hlist_bl_head *buckets __read_mostly;
static unsigned int bucket_bits __read_mostly;
static struct kmem_cache *object_cache;
/* Spares included. */
static atomic_long_t object_count;
static DEFINE_PER_CPU(struct spares, spares);

static __always_inline struct hlist_bl_head *lock_bucket(unsigned long address,
							 unsigned long *flags)
{
	struct hlist_bl_head *bucket;

	local_irq_save(*flags);
	bucket = &buckets[hash_64(address, bucket_bits)];
	while (unlikely(test_and_set_bit_lock(0, (unsigned long *)bucket)))
		while (test_bit(0, (unsigned long *)bucket))
			cpu_relax();
	return bucket;
}

static __always_inline void unlock_bucket(struct hlist_bl_head *bucket, unsigned long flags)
{
	__clear_bit_unlock(0, (unsigned long *)bucket);
	local_irq_restore(flags);
}

/* To give or take a joint object is to change only the record of one's own party. */
static __always_inline bool may_use(const struct rf_class *class, const struct rf_class *holder,
				    bool changes)
{
	if (holder->type != class->type)
		return false;
	if (unlikely(class->flags & RF_CLASS_JOINT) && (changes || holder->party == class->party))
		return holder->party == class->party;
	return rf_is_kin(class->domain, holder->domain) ||
	       (!changes && class->flags & RF_CLASS_PUBLIC);
}

static __always_inline struct rf_object *lookup(struct hlist_bl_head *bucket,
						const struct rf_class *class,
						unsigned long address, bool changes)
{
	struct hlist_bl_node *node;
	struct rf_object *object;

	hlist_bl_for_each_entry(object, node, bucket, link) {
		if (object->address != address)
			continue;
		if (object->class == class || may_use(class, object->class, changes))
			return object;
	}
	return NULL;
}

static __always_inline unsigned long *cache_slot(const struct rf_class *class,
						 unsigned long address)
{
	return class->cache + ((u32)address * RF_CACHE_FACTOR >> RF_CACHE_SHIFT);
}

static __always_inline void uncache(const struct rf_class *class, unsigned long address)
{
	unsigned long *slot = cache_slot(class, address);

	/* An empty slot holds a value that is never looked for there. */
	WRITE_ONCE(*slot, slot < class->domain->desc->cache + RF_MAX_CLASSES);
}

static noinline struct rf_object *allocate_object(void)
{
	struct rf_object *object = kmem_cache_alloc(object_cache, GFP_ATOMIC | __GFP_NOWARN);

	if (!object)
		return NULL;
	rf_account(RF_FOR_OBJECTS, sizeof(*object));
	if (atomic_long_inc_return(&object_count) == 1L << bucket_bits)
		rf_tidy_soon();
	return object;
}

static noinline void release_object(struct rf_object *object)
{
	kmem_cache_free(object_cache, object);
	rf_account(RF_FOR_OBJECTS, -sizeof(*object));
	atomic_long_dec(&object_count);
}

static __always_inline struct rf_object *new_object(void)
{
	struct hlist_bl_node *node = __this_cpu_read(spares.first);

	if (unlikely(!node))
		return allocate_object();
	__this_cpu_write(spares.first, node->next);
	__this_cpu_dec(spares.count);
	return container_of(node, struct rf_object, link);
}

static __always_inline void free_object(struct rf_object *object)
{
	if (unlikely(__this_cpu_read(spares.count) >= SPARE_OBJECTS)) {
		release_object(object);
		return;
	}
	object->link.next = __this_cpu_read(spares.first);
	__this_cpu_write(spares.first, &object->link);
	__this_cpu_inc(spares.count);
}

static __always_inline bool lend(const struct rf_class *class, unsigned long address)
{
	u8 *shadow = rf_fields_shadow(class, address);

	if (!class->pattern_size)
		return true;
	if (unlikely(!class->pattern || address % 8))
		return rf_lend_fields(class, class->party, address);
	return rf_shadow_copy(shadow, class->pattern, class->pattern_size);
}

static __always_inline bool lend_all(const struct rf_object *object)
{
	const struct rf_class *class = object->class;

	if (unlikely(class->flags & RF_CLASS_JOINT))
		return rf_lend_fields(class, class->party, object->address) &&
		       rf_rights_grant(class->party, object->start, object->size);
	return lend(class, object->address) &&
	       (!object->size || rf_rights_assign(class->party, object->start, object->size));
}

static __always_inline void count_displaced(const struct rf_object *object, int change)
{
	if (unlikely(object->class->brief))
		xadd(&rf_brief_slot(object->class, object->address)->displaced, change);
}

static __always_inline void unlend(const struct rf_class *class, unsigned long address)
{
	if (!class->pattern_size)
		return;
	if (likely(class->pattern && !(address % 8))) {
		rf_shadow_fill(rf_fields_shadow(class, address), 0, class->pattern_size);
		return;
	}
	for (int i = 0; i < class->field_count; i++)
		rf_rights_revoke(address + class->fields[i].start, class->fields[i].size);
}

static noinline void enlist(struct rf_object *object)
{
	struct rf_domain *domain = object->class->domain;

	raw_spin_lock(&domain->lock);
	if (object->class->flags & RF_CLASS_PAGE) {
		get_page((struct page *)object->address);
		list_add_tail(&object->list, &domain->pages);
	} else if (object->class->roots && !is_vmalloc_addr((void *)object->start)) {
		list_add(&object->list, object->class->roots);
	} else {
		list_add(&object->list, &domain->listed);
	}
	raw_spin_unlock(&domain->lock);
}

/* Whatever of it was granted before a failure is swept away with the stopped domain. */
static __always_inline int add(struct rf_class *class, unsigned long address,
			       unsigned long start, unsigned long size)
{
	struct hlist_bl_head *bucket;
	struct rf_object *object;
	unsigned long flags;
	int error = 0;

	bucket = lock_bucket(address, &flags);
	object = lookup(bucket, class, address, true);
	if (unlikely(object)) {
		object->count++;
		goto out;
	}
	object = new_object();
	if (unlikely(!object)) {
		error = -ENOMEM;
		goto out;
	}
	object->address = address;
	object->class = class;
	object->start = start;
	object->size = size;
	object->cached = 0;
	object->count = 1;
	object->list.next = NULL;
	hlist_bl_add_head(&object->link, bucket);
	WRITE_ONCE(*cache_slot(class, address), address);
	if (unlikely(class->listed || start - VMALLOC_START < VMALLOC_END - VMALLOC_START))
		enlist(object);
	count_displaced(object, 1);
	if (!lend_all(object))
		error = -ENOMEM;
out:
	unlock_bucket(bucket, flags);
	return error;
}

int rf_object_add(struct rf_class *class, unsigned long address)
{
	return add(class, address, 0, 0);
}

/* An object that was given twice may have left its slot and still be here. Passes on the result. */
unsigned long rf_lend_again(struct rf_class *class, unsigned long address, unsigned long result)
{
	struct hlist_bl_head *bucket;
	struct rf_object *object;
	unsigned long flags;

	bucket = lock_bucket(address, &flags);
	object = lookup(bucket, class, address, true);
	if (object)
		lend_all(object);
	unlock_bucket(bucket, flags);
	return result;
}

void rf_give(struct rf_class *class, unsigned long address, unsigned long start,
	     unsigned long size)
{
	if (unlikely(class->flags & RF_CLASS_PAGE))
		rf_pages_reap(class->domain, 2);
	if (unlikely(size > LARGE) && start >= rf_shadow_floor)
		rf_shadow_back(rf_shadow(start), size / 8 + 1);
	if (unlikely(add(class, address, start, size)))
		rf_out_of_memory(class->domain);
	if (unlikely(class->flags & RF_CLASS_RESOURCE))
		rf_spread_resource(class, address, start, size);
}
EXPORT_SYMBOL(rf_give);

static noinline void detach_rare(struct rf_object *object)
{
	for (u64 left = object->cached; left; left &= left - 1) {
		for (unsigned int id = __ffs64(left); id < READ_ONCE(rf_domain_limit); id += 64) {
			struct rf_domain *domain = rf_domain(id);

			if (domain && domain->class_of[object->class->type])
				uncache(domain->class_of[object->class->type], object->address);
		}
	}
	if (!object->list.next)
		return;
	scoped_guard(raw_spinlock, &object->class->domain->lock)
		list_del(&object->list);
}

enum how { ONCE, WHOLLY, REGARDLESS };

/* The size of the memory that came with it, -ENOENT, or -EBUSY if that may hold a seal. */
static __always_inline long take_away(struct rf_class *class, unsigned long address,
				      enum how how, struct rf_span *busy)
{
	struct hlist_bl_head *bucket;
	struct rf_object *object;
	unsigned long flags;
	long result = -ENOENT;

	if (unlikely(class->brief)) {
		result = rf_brief_remove(class, address, busy);
		if (result == -EBUSY || (result >= 0 && how != WHOLLY))
			return result;
	}
	bucket = lock_bucket(address, &flags);
	object = lookup(bucket, class, address, true);
	if (unlikely(!object))
		goto out;
	result = object->size;
	if (how == ONCE && unlikely(object->count > 1)) {
		object->count--;
		goto out;
	}
	if (how != REGARDLESS && result && unlikely(rf_may_be_sealed(object->start, result))) {
		*busy = (struct rf_span){ object->start, result };
		result = -EBUSY;
		goto out;
	}
	class = object->class;
	__hlist_bl_del(&object->link);
	uncache(class, address);
	count_displaced(object, -1);
	if (unlikely(READ_ONCE(rf_view_count)))
		rf_views_end(class, address);
	if (unlikely(object->cached || object->list.next))
		detach_rare(object);
	if (unlikely(class->flags & RF_CLASS_JOINT)) {
		rf_withdraw_fields(class, address);
		rf_rights_withdraw(class->party, object->start, result);
	} else {
		unlend(class, address);
		if (result)
			rf_rights_revoke(object->start, result);
	}
	free_object(object);
	unlock_bucket(bucket, flags);
	if (unlikely(class->flags & RF_CLASS_PAGE))
		put_page((struct page *)address);
	return result;
out:
	unlock_bucket(bucket, flags);
	return result;
}

static noinline long take_regardless(struct rf_class *class, unsigned long address)
{
	return take_away(class, address, REGARDLESS, NULL);
}

noinline void rf_not_held(struct rf_class *class, unsigned long address)
{
	rf_violation(class->domain, RF_CONTRACT, address, 0,
		     "not a %s that the module holds: it is forged, stale or another's",
		     class->name);
}

unsigned long rf_take(struct rf_class *class, unsigned long address)
{
	struct rf_span busy;
	long result = take_away(class, address, ONCE, &busy);

	if (unlikely(result == -EBUSY)) {
		if (!rf_vacate(class->domain, busy.start, busy.size)) {
			rf_violation(class->domain, RF_CONTRACT, busy.start, busy.size,
				     "gives up a %s with an object in it that the kernel is still using",
				     class->name);
			rf_unseal_all(busy.start, busy.size);
		}
		result = take_regardless(class, address);
	}
	if (likely(result >= 0))
		return result;
	rf_not_held(class, address);
	return 0;
}
EXPORT_SYMBOL(rf_take);

/* For an object that came with no memory, and that may have been reached and not received. */
void rf_let_go(struct rf_class *class, unsigned long address)
{
	struct rf_span busy;

	take_away(class, address, ONCE, &busy);
}
EXPORT_SYMBOL(rf_let_go);

unsigned long rf_drop(struct rf_class *class, unsigned long address)
{
	struct rf_span busy;
	long result = take_away(class, address, WHOLLY, &busy);

	if (result == -EBUSY) {
		rf_unseal_all(busy.start, busy.size);
		result = take_regardless(class, address);
	}
	return result >= 0;
}
EXPORT_SYMBOL(rf_drop);

static noinline long measure(struct rf_class *class, unsigned long address)
{
	struct hlist_bl_head *bucket;
	struct rf_object *object;
	unsigned long flags;
	long size = -ENOENT;

	bucket = lock_bucket(address, &flags);
	object = lookup(bucket, class, address, false);
	if (object) {
		size = object->size;
		if (object->class != class)
			object->cached |= BIT_ULL(class->domain->id % 64);
		WRITE_ONCE(*cache_slot(class, address), address);
	}
	unlock_bucket(bucket, flags);
	return size < 0 && class->brief ? rf_brief_measure(class, address) : size;
}

unsigned long rf_holds(struct rf_class *class, unsigned long address)
{
	return rf_in_slot(class, address) || READ_ONCE(*cache_slot(class, address)) == address ||
	       measure(class, address) >= 0;
}
EXPORT_SYMBOL(rf_holds);

void rf_hold(struct rf_class *class, unsigned long address)
{
	if (rf_holds(class, address))
		return;
	if (class->flags & RF_CLASS_REACHED && !IS_ERR_OR_NULL((void *)address))
		rf_pass(class, address);
	else if (!rf_reaches(class, address, false))
		rf_not_held(class, address);
}
EXPORT_SYMBOL(rf_hold);

unsigned long rf_extent(struct rf_class *class, unsigned long address)
{
	if (rf_in_slot(class, address))
		return READ_ONCE(rf_brief_slot(class, address)->size);
	return max(measure(class, address), 0L);
}
EXPORT_SYMBOL(rf_extent);

/* Whether an address lies in a slab object that the domain or its kin allocated. */
bool rf_in_own_slab(const struct rf_domain *domain, unsigned long address)
{
	unsigned long start = rf_slab_object(address), flags;
	struct hlist_bl_head *bucket = lock_bucket(start, &flags);
	struct hlist_bl_node *node;
	struct rf_object *object;
	bool found = false;

	hlist_bl_for_each_entry(object, node, bucket, link)
		found |= object->address == start && object->start == start &&
			 address - start < object->size && rf_is_kin(domain, object->class->domain);
	unlock_bucket(bucket, flags);
	return found;
}

/* Goes through the buckets from *cursor, and then the brief objects, until one matches. */
bool rf_object_find(unsigned long *cursor, rf_match_t match, void *data)
{
	for (; *cursor < 1UL << READ_ONCE(bucket_bits); ++*cursor) {
		struct hlist_bl_head *bucket;
		struct hlist_bl_node *node;
		struct rf_object *object;
		unsigned long flags;
		bool found = false;

		local_irq_save(flags);
		bucket = &buckets[*cursor];
		if (!hlist_bl_empty(bucket)) {
			hlist_bl_lock(bucket);
			hlist_bl_for_each_entry(object, node, bucket, link)
				found = found || match(object, data);
			hlist_bl_unlock(bucket);
		}
		local_irq_restore(flags);
		if (found)
			return true;
	}
	return rf_brief_find(match, data);
}

struct table {
	struct hlist_bl_head *buckets;
	unsigned int bits;
};

/* No object moves to a lower bucket, so a search that is under way misses none. */
static int rehash(void *data)
{
	struct hlist_bl_node *node, *next;
	struct table *new = data;
	struct rf_object *object;

	for (struct hlist_bl_head *old = buckets; old < buckets + BIT(bucket_bits); old++) {
		hlist_bl_for_each_entry_safe(object, node, next, old, link) {
			struct hlist_bl_head *bucket = &new->buckets[hash_64(object->address, new->bits)];

			hlist_bl_lock(bucket);
			hlist_bl_add_head(node, bucket);
			hlist_bl_unlock(bucket);
		}
	}
	swap(buckets, new->buckets);
	swap(bucket_bits, new->bits);
	return 0;
}

/* Grows the table if it is over half full. */
void rf_objects_fit(void)
{
	struct table table = { .bits = order_base_2(atomic_long_read(&object_count)) + 1 };

	if (table.bits <= bucket_bits)
		return;
	table.buckets = kvcalloc(BIT(++table.bits), sizeof(*buckets), GFP_KERNEL | __GFP_NOWARN);
	if (table.buckets && !stop_machine(rehash, &table, NULL))
		rf_account(RF_FOR_OBJECTS, (BIT(bucket_bits) - BIT(table.bits)) * sizeof(*buckets));
	kvfree(table.buckets);
}

int rf_objects_init(void)
{
	bucket_bits = FIRST_BUCKET_BITS;
	rf_account(RF_FOR_OBJECTS, sizeof(*buckets) << bucket_bits);
	buckets = kvcalloc(1UL << bucket_bits, sizeof(*buckets), GFP_KERNEL);
	object_cache = KMEM_CACHE(rf_object, 0);
	if (buckets && object_cache)
		return 0;
	rf_objects_exit();
	return -ENOMEM;
}

void rf_objects_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct hlist_bl_node *node = per_cpu(spares.first, cpu), *next;

		for (; node; node = next) {
			next = node->next;
			kmem_cache_free(object_cache, container_of(node, struct rf_object, link));
		}
	}
	kmem_cache_destroy(object_cache);
	kvfree(buckets);
}
