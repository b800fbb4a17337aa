// SPDX-License-Identifier: GPL-2.0-only
/* Memory that one module of a stack passes to another, and that both then write. */
#include "ringfence.h"

#include <linux/uaccess.h>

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

static bool is_from_library(struct rf_domain *domain, unsigned long address)
{
	struct rf_domain *library;

	rf_for_each_domain(library, domain->needs)
		if (library != domain && rf_belonging_run(library, address, 1))
			return !rf_inside(library, address, 1);
	return false;
}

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
	if (is_from_library(taker, start))
		extent = max(size, rf_allocated(start));
	extent = rf_belonging_run(giver, start, extent);
	if (!rf_share_belongings(rf_own_party(taker), start, extent))
		rf_out_of_memory(taker);
	return extent >= size;
}

/* From a module that the call came through, or from the variables of any of its kin. */
static bool take_on(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	struct rf_domain *giver;

	for (struct rf_frame *frame = rf_frame(); rf_called_by_module(frame); frame = frame->outer)
		if (pass_on(rf_frame_domain(frame->outer), domain, start, size))
			return true;
	if (!rf_inside(domain, start, size))
		return false;
	rf_for_each_domain(giver, domain->kin)
		if (pass_on(giver, domain, start, size))
			return true;
	return false;
}

void rf_keep(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	struct rf_domain *caller = rf_caller();

	if (start < rf_shadow_floor || (caller && take_on(domain, start, size)))
		return;
	/* What the kernel has lent to a library can have its user's data behind it too. */
	if (caller && rf_needs(domain, caller) && !rf_on_stack(start))
		size = max(size, PAGE_SIZE);
	rf_borrow(domain, start, size);
}
EXPORT_SYMBOL(rf_keep);

/* For a function with no known prototype, any argument may point to a library's struct. */
void rf_keep_any(struct rf_domain *domain, unsigned long word)
{
	struct rf_domain *caller = rf_caller();

	if (caller && word >= rf_shadow_floor && word < MODULES_VADDR &&
	    rf_rights_run(caller, word, 1) && rf_needs(domain, caller))
		pass_on(caller, domain, word, 1);
}
EXPORT_SYMBOL(rf_keep_any);

unsigned long rf_kin_writable(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	struct rf_domain *kin;

	guard(rcu)();
	rf_for_each_domain(kin, domain->kin)
		if (rf_rights_run(kin, start, size) == size)
			return true;
	return false;
}
EXPORT_SYMBOL(rf_kin_writable);

void rf_hand(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	struct rf_domain *caller = rf_caller();

	if (!caller || start < rf_shadow_floor || IS_ERR_VALUE(start))
		return;
	/* What was given through the supervisor must stay the giver's to take back. */
	if (!rf_rights_run(caller, start, 1) || rf_owned_run(caller, start, 1))
		pass_on(domain, caller, start, size);
}
EXPORT_SYMBOL(rf_hand);

void rf_hand_stored(struct rf_domain *domain, unsigned long place, unsigned long size)
{
	unsigned long start;

	if (place >= rf_shadow_floor && !get_kernel_nofault(start, (unsigned long *)place))
		rf_hand(domain, start, size);
}
EXPORT_SYMBOL(rf_hand_stored);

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

/* Nothing says how long a buffer is, but for the end of its allocation. */
void rf_borrow_rest(struct rf_domain *domain, unsigned long start)
{
	if (rf_caller())
		rf_borrow(domain, start, rf_page_of(start) ? rf_allocated(start) : PAGE_SIZE);
}
EXPORT_SYMBOL(rf_borrow_rest);

/* A list of words is made by cutting up one text. */
void rf_borrow_words(struct rf_domain *domain, unsigned long list)
{
	unsigned long first;

	rf_borrow(domain, list, sizeof(first));
	if (!get_kernel_nofault(first, (unsigned long *)list))
		rf_borrow_rest(domain, first);
}
EXPORT_SYMBOL(rf_borrow_words);

/* A struct that the caller passes may point to its local variables. */
void rf_borrow_locals(struct rf_domain *domain)
{
	unsigned long start = (unsigned long)(rf_frame() + 1);

	if (rf_caller())
		rf_borrow(domain, start, ALIGN(start, THREAD_SIZE) - start);
}
EXPORT_SYMBOL(rf_borrow_locals);

/*
 * A device's registers and buffers are for its driver, and for the libraries of that driver
 * that handle such things. The driver is the module that the others in this call work for.
 */
void rf_spread_resource(struct rf_class *class, unsigned long address, unsigned long start,
			unsigned long size)
{
	struct rf_domain *driver = class->domain, *library;

	for (struct rf_frame *frame = rf_frame(); frame; frame = frame->outer) {
		if (rf_needs(rf_frame_domain(frame), driver))
			driver = rf_frame_domain(frame);
		if (!rf_called_by_module(frame))
			break;
	}
	rf_for_each_domain(library, driver->needs) {
		unsigned int party = rf_own_party(library);

		if (library == class->domain || (library != driver && !library->has_devices))
			continue;
		if (!rf_rights_grant(party, start, size) || !rf_lend_fields(class, party, address))
			rf_out_of_memory(class->domain);
	}
}

static unsigned long variable_size(const struct module *mod, unsigned long address)
{
	const struct mod_kallsyms *symbols = rcu_dereference_raw(mod->kallsyms);
	unsigned long size = 0;

	for (int i = 0; i < symbols->num_symtab; i++)
		if (symbols->symtab[i].st_value == address)
			size = max_t(unsigned long, size, symbols->symtab[i].st_size);
	return size;
}

/* A module that is loading may write the variables that it imports from its libraries. */
int rf_share_imports(struct rf_domain *domain)
{
	const struct mod_kallsyms *symbols = rcu_dereference_raw(domain->mod->kallsyms);
	struct rf_domain *library;

	for (int i = 0; i < symbols->num_symtab; i++) {
		const Elf_Sym *symbol = &symbols->symtab[i];
		unsigned long start = symbol->st_value;

		if (symbol->st_shndx != SHN_UNDEF || start < MODULES_VADDR)
			continue;
		rf_for_each_domain(library, domain->needs) {
			unsigned long size;

			if (!within_module(start, library->mod) || !rf_belonging_run(library, start, 1))
				continue;
			size = rf_belonging_run(library, start, variable_size(library->mod, start));
			if (!rf_share_belongings(rf_own_party(domain), start, size))
				return -ENOMEM;
		}
	}
	return 0;
}
