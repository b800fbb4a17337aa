// SPDX-License-Identifier: GPL-2.0-only
/*
 * Views: the kernel's memory that contracts let a module read, if its loads are checked.
 * One lasts for as long as an object is held, for one call into the module, or for good.
 * They overlap freely, which rights in the shadow cannot. The lock nests inside a bucket's.
 */
#include "ringfence.h"

#include <linux/hashtable.h>
#include <linux/interval_tree_generic.h>
#include <linux/slab.h>

struct view {
	struct rb_node node;
	unsigned long first, last, subtree_last;
	struct rf_domain *domain;
	/* An object's class and handle; or no class, and a frame or zero. */
	const struct rf_class *class;
	unsigned long owner;
	struct hlist_node by_owner;
	/* Listed if it is of an object itself, and the class has a hook that finds more. */
	struct list_head finder;
};

#define FIRST(view) ((view)->first)
#define LAST(view) ((view)->last)
INTERVAL_TREE_DEFINE(struct view, node, unsigned long, subtree_last, FIRST, LAST, static, tree)

unsigned long rf_view_count;
static DEFINE_RAW_SPINLOCK(views_lock);
static struct rb_root_cached views;
static DEFINE_HASHTABLE(owners, 10);
static LIST_HEAD(finders);

static bool insert(const struct view *wanted)
{
	struct view *view;

	hash_for_each_possible(owners, view, by_owner, wanted->owner)
		if (view->owner == wanted->owner && view->class == wanted->class &&
		    view->domain == wanted->domain && view->first == wanted->first &&
		    view->last == wanted->last)
			return true;
	view = kmemdup(wanted, sizeof(*view), GFP_ATOMIC | __GFP_NOWARN);
	if (!view)
		return false;
	tree_insert(view, &views);
	hash_add(owners, &view->by_owner, view->owner);
	INIT_LIST_HEAD(&view->finder);
	if (view->class && view->class->finds && view->first == view->owner)
		list_add(&view->finder, &finders);
	WRITE_ONCE(rf_view_count, rf_view_count + 1);
	rf_account(RF_FOR_OBJECTS, sizeof(*view));
	return true;
}

static void erase(struct view *view)
{
	tree_remove(view, &views);
	hash_del(&view->by_owner);
	list_del(&view->finder);
	WRITE_ONCE(rf_view_count, rf_view_count - 1);
	rf_account(RF_FOR_OBJECTS, -sizeof(*view));
	kfree(view);
}

static void see(struct rf_domain *domain, const struct rf_class *class, unsigned long owner,
		unsigned long start, unsigned long size)
{
	struct view view = { .first = start, .last = start + size - 1, .domain = domain,
			     .class = class, .owner = owner };
	unsigned long flags;
	bool done;

	if (start < rf_shadow_floor || size - 1 >= -start)
		return;
	raw_spin_lock_irqsave(&views_lock, flags);
	done = insert(&view);
	raw_spin_unlock_irqrestore(&views_lock, flags);
	if (!done)
		rf_out_of_memory(domain);
}

void rf_see(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	see(domain, NULL, (unsigned long)rf_frame(), start, size);
}
EXPORT_SYMBOL(rf_see);

void rf_see_text(struct rf_domain *domain, const char *text)
{
	rf_see(domain, (unsigned long)text, strlen(text) + 1);
}
EXPORT_SYMBOL(rf_see_text);

void rf_see_always(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	see(domain, NULL, 0, start, size);
}
EXPORT_SYMBOL(rf_see_always);

void rf_see_with(struct rf_class *class, unsigned long handle, unsigned long start,
		 unsigned long size)
{
	see(class->domain, class, handle, start, size);
	/* Another CPU may have taken the object since it was given. */
	smp_mb();
	if (!rf_holds(class, handle))
		rf_views_end(class, handle);
}
EXPORT_SYMBOL(rf_see_with);

/* Kin share one record of an object, unless it is joint. */
static bool ends_with(const struct view *view, const struct rf_class *class)
{
	if (!view->class || !class)
		return view->class == class;
	if (view->class->type != class->type)
		return false;
	return class->flags & RF_CLASS_JOINT ? view->class->party == class->party :
					       rf_is_kin(class->domain, view->domain);
}

void rf_views_end(const struct rf_class *class, unsigned long handle)
{
	struct hlist_node *next;
	struct view *view;
	unsigned long flags;

	raw_spin_lock_irqsave(&views_lock, flags);
	hash_for_each_possible_safe(owners, view, next, by_owner, handle)
		if (view->owner == handle && ends_with(view, class))
			erase(view);
	raw_spin_unlock_irqrestore(&views_lock, flags);
}

void rf_unsee(struct rf_domain *domain)
{
	rf_views_end(NULL, (unsigned long)rf_frame());
}
EXPORT_SYMBOL(rf_unsee);

void rf_views_forget(const struct rf_domain *domain)
{
	struct hlist_node *next;
	struct view *view;
	unsigned long flags;
	int bucket;

	raw_spin_lock_irqsave(&views_lock, flags);
	hash_for_each_safe(owners, bucket, next, view, by_owner)
		if (view->domain == domain)
			erase(view);
	raw_spin_unlock_irqrestore(&views_lock, flags);
}

/* How many bytes from the start lie in one view of the domain's, or of its kin's. */
unsigned long rf_viewed_run(const struct rf_domain *domain, unsigned long start)
{
	unsigned long flags, run;
	struct view *view;

	raw_spin_lock_irqsave(&views_lock, flags);
	view = tree_iter_first(&views, start, start);
	while (view && !rf_is_kin(domain, view->domain))
		view = tree_iter_next(view, start, start);
	run = view ? view->last - start + 1 : 0;
	raw_spin_unlock_irqrestore(&views_lock, flags);
	return run;
}

/* The same for what hangs from a held object just now. The lock keeps the object held. */
unsigned long rf_found_run(const struct rf_domain *domain, unsigned long start)
{
	unsigned long flags, end = 0;
	struct view *view;

	raw_spin_lock_irqsave(&views_lock, flags);
	list_for_each_entry(view, &finders, finder) {
		if (rf_is_kin(domain, view->domain))
			end = view->class->finds(view->owner, start);
		if (end > start) {
			list_move(&view->finder, &finders);
			break;
		}
	}
	raw_spin_unlock_irqrestore(&views_lock, flags);
	return end > start ? end - start : 0;
}
