// SPDX-License-Identifier: GPL-2.0-only
/* Rights that the shadow cannot hold: ports, physical addresses, per-CPU offsets, interrupts. */
#include "ringfence.h"

#include <linux/rculist.h>
#include <linux/slab.h>

struct permit {
	struct list_head list;
	struct rcu_head rcu;
	unsigned long kind, owner, start, size;
};

/* A per-CPU variable is also written through each CPU's own address for it. */
bool rf_range_add(struct rf_domain *domain, unsigned long kind, unsigned long owner,
		  unsigned long start, unsigned long size)
{
	struct permit *range = kmalloc(sizeof(*range), GFP_ATOMIC | __GFP_NOWARN);
	int cpu;

	if (!range)
		return false;
	*range = (struct permit){ .kind = kind, .owner = owner, .start = start, .size = size };
	scoped_guard(raw_spinlock_irqsave, &domain->lock)
		list_add_rcu(&range->list, &domain->ranges);
	if (kind != RF_RANGE_PERCPU)
		return true;
	for_each_possible_cpu(cpu)
		if (!rf_rights_assign(rf_own_party(domain), start + per_cpu_offset(cpu), size))
			return false;
	return true;
}

void rf_permit(struct rf_domain *domain, unsigned long kind, unsigned long owner,
	       unsigned long start, unsigned long size)
{
	if (!rf_range_add(domain, kind, owner, start, size))
		rf_out_of_memory(domain);
}
EXPORT_SYMBOL(rf_permit);

static bool has_range(struct rf_domain *domain, unsigned long kind, unsigned long start,
		      unsigned long size)
{
	struct permit *range;

	list_for_each_entry_rcu(range, &domain->ranges, list)
		if (range->kind == kind && rf_within(start, size, range->start, range->size))
			return true;
	return false;
}

/* A library works its users' devices for them. */
unsigned long rf_permitted(struct rf_domain *domain, unsigned long kind, unsigned long start,
			   unsigned long size)
{
	struct rf_domain *kin;

	guard(rcu)();
	if (has_range(domain, kind, start, size))
		return true;
	rf_for_each_domain(kin, domain->kin)
		if (kin != domain && domain->has_devices && has_range(kin, kind, start, size))
			return true;
	return false;
}
EXPORT_SYMBOL(rf_permitted);

static struct permit *unlink_range(struct rf_domain *domain, unsigned long owner, bool any)
{
	struct permit *range, *found = NULL;
	unsigned long flags;

	raw_spin_lock_irqsave(&domain->lock, flags);
	list_for_each_entry(range, &domain->ranges, list) {
		if (any || range->owner == owner) {
			list_del_rcu(&range->list);
			found = range;
			break;
		}
	}
	raw_spin_unlock_irqrestore(&domain->lock, flags);
	return found;
}

static void remove_ranges(struct rf_domain *domain, unsigned long owner, bool any)
{
	struct permit *range;
	int cpu;

	while ((range = unlink_range(domain, owner, any))) {
		for_each_possible_cpu(cpu) {
			if (range->kind != RF_RANGE_PERCPU)
				break;
			rf_unseal_all(range->start + per_cpu_offset(cpu), range->size);
			rf_rights_revoke(range->start + per_cpu_offset(cpu), range->size);
		}
		kfree_rcu(range, rcu);
	}
}

void rf_withdraw(struct rf_domain *domain, unsigned long owner)
{
	remove_ranges(domain, owner, false);
}
EXPORT_SYMBOL(rf_withdraw);

void rf_ranges_forget(struct rf_domain *domain)
{
	remove_ranges(domain, 0, true);
}

void rf_port(struct rf_domain *domain, unsigned long port, unsigned long size)
{
	if (!rf_permitted(domain, RF_RANGE_PORT, port, size))
		rf_violation(domain, RF_PORT, port, size,
			     "I/O port %#lx is not one of its device's", port);
}
EXPORT_SYMBOL(rf_port);
