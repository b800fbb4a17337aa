// SPDX-License-Identifier: GPL-2.0-only
/* What follows a stop: ending the work that others wait for, and keeping modules loaded. */
#include "ringfence.h"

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

static bool is_anchored(struct rf_domain *domain, bool stopped)
{
	struct rf_object *object;
	/* A module that runs is trusted to have withdrawn what no contract keeps track of. */
	bool anchored = stopped && READ_ONCE(domain->is_tied);
	unsigned long flags;

	raw_spin_lock_irqsave(&domain->lock, flags);
	list_for_each_entry(object, &domain->listed, list)
		anchored |= object->class->flags & RF_CLASS_ANCHOR;
	raw_spin_unlock_irqrestore(&domain->lock, flags);
	return anchored;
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
		return is_anchored(domain, false);
	guard(rcu)();
	rf_for_each_domain(holder, domain->needs)
		if (is_anchored(holder, true))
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
		if (!is_anchored(library, true))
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
