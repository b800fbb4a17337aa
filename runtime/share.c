// SPDX-License-Identifier: GPL-2.0-only
/* Memory that one module of a stack passes to another, and that both then write. */
#include "ringfence.h"

/* Opens memory of the calling module to the circle of the module that it called. */
void rf_share(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	struct rf_frame *caller = rf_frame()->outer;
	struct rf_domain *owner = caller ? rf_frame_domain(caller) : NULL;

	if (!owner || !rf_needs(owner, domain) || rf_belonging_run(owner, start, size) < size ||
	    rf_on_stack(start))
		rf_violation(domain, RF_CONTRACT, start, size,
			     "only lasting memory of a confined caller can be shared");
	else if (!rf_share_belongings(domain->group, start, size))
		rf_out_of_memory(domain);
}
EXPORT_SYMBOL(rf_share);

/*
 * False unless the taker has the whole struct afterwards. A library allocates its users'
 * private data behind its own structs, so it gives the rest of the allocation too.
 */
static bool pass_on(struct rf_domain *giver, struct rf_domain *taker, unsigned long start,
		    unsigned long size)
{
	unsigned long extent = size;

	if (rf_belonging_run(taker, start, 1) && rf_belonging_run(taker, start + size - 1, 1))
		return true;
	if (rf_on_stack(start))
		return false;
	if (rf_needs(taker, giver) && !rf_inside(giver, start, 1))
		extent = max(size, rf_allocated(start));
	extent = rf_belonging_run(giver, start, extent);
	if (!rf_share_belongings(rf_own_party(taker), start, extent))
		rf_out_of_memory(taker);
	return extent >= size;
}

void rf_keep(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	struct rf_domain *caller = rf_caller();

	if (start >= rf_shadow_floor && (!caller || !pass_on(caller, domain, start, size)))
		rf_borrow(domain, start, size);
}
EXPORT_SYMBOL(rf_keep);

void rf_hand(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	struct rf_domain *caller = rf_caller();

	if (caller && start >= rf_shadow_floor && !IS_ERR_VALUE(start))
		pass_on(domain, caller, start, size);
}
EXPORT_SYMBOL(rf_hand);

/* Opens what a library has of an allocation in a slab to the modules that depend on it. */
void rf_spread(struct rf_domain *domain, unsigned long address)
{
	unsigned long start = rf_slab_object(address);

	if (start && rf_is_library(domain) &&
	    !rf_share_belongings(rf_circle_party(domain), start,
				 rf_belonging_run(domain, start, rf_allocated(start))))
		rf_out_of_memory(domain);
}
EXPORT_SYMBOL(rf_spread);
