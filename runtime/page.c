// SPDX-License-Identifier: GPL-2.0-only
/*
 * Pages. A module drops its references to them inline, where no gate sees it, so the
 * runtime keeps one more, and takes the page back when only that one is left.
 */
#include "ringfence.h"

#include <linux/mm.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

/* Looks at the oldest pages, and moves those still in use to the back. */
void rf_pages_reap(struct rf_domain *domain, unsigned long tries)
{
	while (tries--) {
		struct rf_object *object;
		struct rf_class *class;
		unsigned long start, size;
		struct page *page;

		scoped_guard(raw_spinlock_irqsave, &domain->lock) {
			object = list_first_entry_or_null(&domain->pages, struct rf_object, list);
			if (!object)
				return;
			list_move_tail(&object->list, &domain->pages);
			class = object->class;
			page = (struct page *)object->address;
			/* The new reference keeps other CPUs from reaping it too. */
			if (page_ref_count(page) == 1)
				get_page(page);
			else
				page = NULL;
		}
		if (!page)
			continue;
		/* It stays for as long as the kernel uses an object in it. */
		start = rf_page_address(page);
		size = rf_extent(class, (unsigned long)page);
		if (!rf_may_be_sealed(start, size) || rf_vacate(domain, start, size))
			rf_drop(class, (unsigned long)page);
		put_page(page);
	}
}

void rf_get_folio(struct folio *folio)
{
	folio_get(folio);
}
EXPORT_SYMBOL(rf_get_folio);

void rf_put_folio(struct folio *folio)
{
	folio_put(folio);
}
EXPORT_SYMBOL(rf_put_folio);

unsigned long rf_page_address(const struct page *page)
{
	return (unsigned long)page_address(page);
}
EXPORT_SYMBOL(rf_page_address);

/* The page of an address in the direct map; NULL for any other. */
struct page *rf_page_of(unsigned long address)
{
	return rf_within(address, 1, PAGE_OFFSET, (unsigned long)high_memory - PAGE_OFFSET) ?
		       virt_to_page((void *)address) : NULL;
}
EXPORT_SYMBOL(rf_page_of);

/* On the task's stack, or near the stack pointer of an interrupt. */
unsigned long rf_on_stack(unsigned long address)
{
	unsigned long here = current_stack_pointer;
	struct rf_frame *frame = rf_frame();

	if (object_is_on_stack((void *)address))
		return true;
	for (; frame && (unsigned long)frame - here < IRQ_STACK_SIZE; frame = frame->outer)
		if (address >= here && address < (unsigned long)frame)
			return true;
	return false;
}
EXPORT_SYMBOL(rf_on_stack);

/* The bytes from an address to the end of the kernel's allocation, where no argument says. */
unsigned long rf_allocated(unsigned long address)
{
	unsigned long end = address, stride;
	struct folio *folio;

	if (is_vmalloc_addr((void *)address)) {
		while (vmalloc_to_page((void *)end))
			end = PAGE_ALIGN(end + 1);
		return end - address;
	}
	if (!rf_page_of(address))
		return 0;
	folio = virt_to_folio((void *)address);
	stride = folio_test_slab(folio) ? ksize((void *)address) : folio_size(folio);
	return stride - (address - (unsigned long)folio_address(folio)) % stride;
}
EXPORT_SYMBOL(rf_allocated);

/* The start of the slab object that an address lies in; zero if it lies in none. */
unsigned long rf_slab_object(unsigned long address)
{
	if (!rf_page_of(address) || !virt_addr_valid(address) ||
	    !folio_test_slab(virt_to_folio((void *)address)))
		return 0;
	return address + rf_allocated(address) - ksize((void *)address);
}
