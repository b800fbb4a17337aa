// SPDX-License-Identifier: GPL-2.0-only
/* A domain's classes of object: making them ready, and what their hooks do at its end. */
#include "ringfence.h"

#include <linux/slab.h>

/* Guarded by the domains' mutex. */
static char type_names[RF_MAX_TYPES][48];

static int intern_type(const char *name)
{
	for (int type = 0; type < RF_MAX_TYPES; type++) {
		if (!type_names[type][0] && strscpy(type_names[type], name, sizeof(type_names[type])) < 0)
			return -ENAMETOOLONG;
		if (!strcmp(type_names[type], name))
			return type;
	}
	return -ENOSPC;
}

bool rf_lend_fields(const struct rf_class *class, unsigned int party, unsigned long address)
{
	for (int i = 0; i < class->field_count; i++)
		if (!rf_rights_grant(party, address + class->fields[i].start,
				     class->fields[i].size))
			return false;
	return true;
}

void rf_withdraw_fields(const struct rf_class *class, unsigned long address)
{
	for (int i = 0; i < class->field_count; i++)
		rf_rights_withdraw(class->party, address + class->fields[i].start,
				   class->fields[i].size);
}

/* Without a pattern, for want of memory or of codes, fields are lent one by one. */
static void make_pattern(struct rf_class *class)
{
	const struct rf_span *last = &class->fields[class->field_count - 1];
	unsigned long first = class->fields[0].start / 8;
	u8 *pattern;

	class->pattern_origin = rf_shadow(class->fields[0].start);
	class->pattern_size = DIV_ROUND_UP(last->start + last->size, 8) - first;
	pattern = kzalloc(class->pattern_size, GFP_KERNEL);
	if (!pattern)
		return;
	for (const struct rf_span *field = class->fields; field <= last; field++)
		for (unsigned long at = field->start; at < field->start + field->size; at++)
			pattern[at / 8 - first] |= BIT(at % 8);
	for (int i = 0; i < class->pattern_size; i++) {
		if (!pattern[i])
			continue;
		pattern[i] = rf_code(class->party, pattern[i]);
		if (!pattern[i]) {
			kfree(pattern);
			return;
		}
	}
	class->pattern = pattern;
}

/* What is shared goes to the lowest library that knows the class, and to all that depend on it. */
static unsigned int party_for(const struct rf_class *class)
{
	const struct rf_domain *domain = class->domain, *library, *lowest = domain;

	if (class->flags & RF_CLASS_SHARED && class->flags & RF_CLASS_BRIEF)
		return domain->group;
	if (!(class->flags & (RF_CLASS_SHARED | RF_CLASS_EXPORTED)))
		return rf_own_party(domain);
	rf_for_each_domain(library, domain->needs)
		if (class->flags & RF_CLASS_SHARED && library->class_of[class->type] &&
		    rf_needs(lowest, library))
			lowest = library;
	return rf_is_library(lowest) ? rf_circle_party(lowest) : rf_own_party(domain);
}

static int list_roots(struct rf_class *class)
{
	for (const struct rf_path *path = class->paths; path < class->paths + class->path_count;
	     path++) {
		struct rf_class *root = path->root;

		if (!root || !path->hop_count || root->listed || root->flags & RF_CLASS_BRIEF)
			continue;
		root->roots = kmalloc(sizeof(*root->roots), GFP_KERNEL);
		if (!root->roots)
			return -ENOMEM;
		INIT_LIST_HEAD(root->roots);
		root->listed = true;
	}
	return 0;
}

int rf_classes_join(struct rf_domain *domain)
{
	struct rf_module *desc = domain->desc;

	memset_l(desc->cache, 1, RF_MAX_CLASSES);
	for (int i = 0; i < desc->class_count; i++) {
		struct rf_class *class = &desc->classes[i];
		int type = intern_type(class->name), error;

		if (type < 0)
			return type;
		class->type = type;
		class->domain = domain;
		class->cache = desc->cache + i;
		class->party = party_for(class);
		domain->has_devices |= !!(class->flags & RF_CLASS_RESOURCE);
		if (class->claim || class->flags & RF_CLASS_CURRENT)
			domain->claimed[domain->claimed_count++] = i;
		/* It is asked most often. */
		if (class->claim && class->flags & RF_CLASS_CONTENTS) {
			swap(domain->claimed[0], domain->claimed[domain->claimed_count - 1]);
			domain->claims_contents = true;
		}
		class->listed = class->stop || class->undo ||
				class->flags & (RF_CLASS_PAGE | RF_CLASS_ANCHOR);
		/* An embedded object's fields stay with the party that the memory belongs to. */
		if (class->field_count && !(class->flags & (RF_CLASS_EMBEDDED | RF_CLASS_JOINT)))
			make_pattern(class);
		class->word = class->flags & RF_CLASS_SHARED ? domain->group_word :
							       domain->own_word;
		if (class->flags & RF_CLASS_JOINT &&
		    class->flags & (RF_CLASS_BRIEF | RF_CLASS_EMBEDDED))
			return -EINVAL;
		error = class->flags & RF_CLASS_BRIEF ? rf_brief_join(class) : 0;
		if (error)
			return error;
		/* Kin look here without a lock. */
		smp_store_release(&domain->class_of[type], class);
	}
	for (int i = 0; i < desc->class_count; i++)
		if (list_roots(&desc->classes[i]))
			return -ENOMEM;
	return 0;
}

void rf_classes_leave(struct rf_domain *domain)
{
	for (int i = 0; i < domain->desc->class_count; i++) {
		struct rf_class *class = &domain->desc->classes[i];

		kfree(class->pattern);
		kfree(class->roots);
		if (class->owns_brief) {
			kvfree(class->brief);
			rf_account(RF_FOR_OBJECTS, -RF_BRIEF_BYTES);
		}
	}
}

rf_hook_t rf_stand_in(const struct rf_class *class)
{
	return class->called;
}
EXPORT_SYMBOL(rf_stand_in);

/* Of the objects of a class that has hooks or is an anchor, newest first. Zero past the last. */
unsigned long rf_nth(struct rf_class *class, unsigned long index)
{
	struct rf_domain *domain = class->domain;
	unsigned long flags, found = 0;
	struct rf_object *object;

	raw_spin_lock_irqsave(&domain->lock, flags);
	list_for_each_entry(object, &domain->listed, list) {
		if (object->class == class && !index--) {
			found = object->address;
			break;
		}
	}
	raw_spin_unlock_irqrestore(&domain->lock, flags);
	return found;
}
EXPORT_SYMBOL(rf_nth);

/* Quiets what a stopped domain leaves running. */
void rf_objects_stop(struct rf_domain *domain)
{
	struct rf_object *object;
	bool anchored = READ_ONCE(domain->is_tied);
	unsigned long flags;

	raw_spin_lock_irqsave(&domain->lock, flags);
	list_for_each_entry(object, &domain->listed, list) {
		if (object->class->stop)
			object->class->stop(object->address, object->start);
		anchored |= object->class->flags & RF_CLASS_ANCHOR;
	}
	raw_spin_unlock_irqrestore(&domain->lock, flags);
	if (anchored)
		__module_get(domain->mod);
}

static void let_go(struct rf_class *class, unsigned long address)
{
	if (class->flags & RF_CLASS_EMBEDDED)
		rf_restore(class, address);
	rf_drop(class, address);
}

/* Withdraws, newest first, whatever would let the kernel call a module that is leaving. */
void rf_objects_undo(struct rf_domain *domain)
{
	for (;;) {
		struct rf_class *class = NULL;
		struct rf_object *object;
		unsigned long address, detail;

		scoped_guard(raw_spinlock_irqsave, &domain->lock) {
			list_for_each_entry(object, &domain->listed, list) {
				if (!object->class->undo)
					continue;
				class = object->class;
				address = object->address;
				detail = object->start;
				break;
			}
		}
		if (!class)
			return;
		if (!domain->stopped && !(class->idle && class->idle(address, detail)))
			rf_left_behind(domain, class->name, address);
		class->undo(address, detail);
		let_go(class, address);
	}
}

struct leftover {
	struct rf_domain *domain;
	struct rf_class *class;
	unsigned long address;
};

static bool is_leftover(const struct rf_object *object, void *data)
{
	struct leftover *found = data;

	found->class = object->class;
	found->address = object->address;
	return object->class->domain == found->domain;
}

void rf_objects_forget(struct rf_domain *domain)
{
	struct leftover found = { .domain = domain };
	unsigned long cursor = 0;

	while (rf_object_find(&cursor, is_leftover, &found)) {
		let_go(found.class, found.address);
		cond_resched();
	}
}
