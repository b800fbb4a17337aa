// SPDX-License-Identifier: GPL-2.0-only
/* What follows a stop: ending the work that others wait for, and keeping modules loaded. */
#include "seal.h"

struct search {
	struct rf_class *class;
	unsigned long address, detail;
};

static bool is_of_class(const struct rf_object *object, void *data)
{
	struct search *search = data;

	search->address = object->address;
	search->detail = object->start;
	return object->class == search->class;
}

static void drain_class(struct rf_class *class)
{
	struct search search = { .class = class };
	unsigned long cursor = 0;

	while (rf_object_find(&cursor, is_of_class, &search)) {
		if (rf_drop(class, search.address))
			class->drain(search.address, search.detail);
		cond_resched();
	}
}

void rf_drain(struct work_struct *work)
{
	const struct rf_module *desc = container_of(work, struct rf_domain, drain)->desc;

	/* A gate that still saw the module running may be giving it more. */
	synchronize_rcu();
	/* Devices have a stop hook. They must be still before their buffers go back. */
	for (int devices = 1; devices >= 0; devices--)
		for (int i = 0; i < desc->class_count; i++)
			if (desc->classes[i].drain && !!desc->classes[i].stop == devices)
				drain_class(&desc->classes[i]);
}

static bool is_anchored(struct rf_domain *domain)
{
	bool anchored = READ_ONCE(domain->is_tied);
	struct rf_object *object;
	unsigned long flags;

	raw_spin_lock_irqsave(&domain->lock, flags);
	list_for_each_entry(object, &domain->listed, list)
		anchored |= object->class->flags & RF_CLASS_ANCHOR;
	raw_spin_unlock_irqrestore(&domain->lock, flags);
	return anchored;
}

/* A module that runs is trusted to have withdrawn what no contract keeps track of. */
static bool has_anchor_in_use(const struct rf_module *desc)
{
	unsigned long anchor;

	guard(seals)();
	for (struct rf_class *class = desc->classes; class < desc->classes + desc->class_count; class++)
		for (int i = 0; class->flags & RF_CLASS_ANCHOR && (anchor = rf_nth(class, i)); i++)
			if (!class->idle || !class->idle(anchor, 0))
				return true;
	return false;
}

void rf_tie(struct rf_domain *domain)
{
	if (!READ_ONCE(domain->is_tied))
		WRITE_ONCE(domain->is_tied, true);
}
EXPORT_SYMBOL(rf_tie);

/* Whether the kernel may still follow pointers into the module, even after its `undo` hooks. */
unsigned long rf_anchored(struct rf_domain *domain)
{
	struct rf_domain *holder;

	if (!domain->stopped)
		return has_anchor_in_use(domain->desc);
	guard(rcu)();
	rf_for_each_domain(holder, domain->needs)
		if (is_anchored(holder))
			return true;
	return false;
}
EXPORT_SYMBOL(rf_anchored);

/* A library's anchors lead to the functions of its users, and only both can withdraw them. */
void rf_drain_soon(struct rf_domain *domain)
{
	struct rf_domain *library, *user;

	guard(rcu)();
	rf_for_each_domain(library, domain->needs) {
		if (!is_anchored(library))
			continue;
		if (library != domain)
			__module_get(domain->mod);
		else
			rf_for_each_domain(user, domain->kin)
				if (!rf_needs(domain, user))
					__module_get(user->mod);
	}
	queue_work(system_unbound_wq, &domain->drain);
}
