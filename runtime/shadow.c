// SPDX-License-Identifier: GPL-2.0-only
/*
 * The shadow's memory: one byte for each 8 bytes of the kernel's half of the
 * address space. All of it reads as zero through shared read-only tables until a
 * page is backed. It stays so at least until the machine is stopped (reclaim.c).
 *
 * Backing flushes no TLB. A CPU with a stale entry reads zero, which grants
 * nothing, and reads again before it refuses a store; its writes take a spurious
 * fault.
 */
#include "ringfence.h"

#include <linux/mm.h>
#include <linux/static_call.h>
#include <linux/vmalloc.h>
#include <asm/tlbflush.h>

#define RESERVE_PAGES 64
#define ENTRY_BITS 9

unsigned long rf_shadow_offset __read_mostly, rf_shadow_floor __read_mostly;

static struct vm_struct *area;
static unsigned long base, length;
/* Level 0 is a page of shadow, and level N a table of level N - 1. */
static unsigned long *blank[4];
/* The level of the tables that the kernel itself shares between address spaces. */
static unsigned int top;
/* For when the page allocator has nothing to give an interrupt. */
static unsigned long reserve[RESERVE_PAGES];

DEFINE_STATIC_CALL_RET0(rf_get_vm_area, get_vm_area);

static unsigned int shift_of(unsigned int level)
{
	return PAGE_SHIFT + ENTRY_BITS * (level - 1);
}

static unsigned long *below(unsigned long entry)
{
	return __va(entry & PTE_PFN_MASK);
}

static unsigned long *entry_in(unsigned long *table, unsigned int level, unsigned long address)
{
	return table + (address >> shift_of(level)) % PTRS_PER_PTE;
}

static unsigned long *top_entry(unsigned long address)
{
	unsigned long *root;

	/* Any address space will do, but it must not be freed under us. */
	guard(preempt)();
	root = __va(read_cr3_pa());
	return entry_in(below(*entry_in(root, top + 1, address)), top, address);
}

static unsigned long entry_for(const unsigned long *page, unsigned int level)
{
	if (level)
		return __pa(page) | _KERNPG_TABLE;
	return __pa(page) | pgprot_val(page == blank[0] ? PAGE_KERNEL_RO : PAGE_KERNEL);
}

static unsigned long take_page(gfp_t gfp)
{
	unsigned long page = __get_free_page(gfp);

	if (page)
		rf_account(RF_FOR_SHADOW, PAGE_SIZE);
	return page;
}

void rf_shadow_free(void *page)
{
	if (page)
		rf_account(RF_FOR_SHADOW, -PAGE_SIZE);
	free_page((unsigned long)page);
}

static unsigned long *new_page(void)
{
	gfp_t gfp = rf_may_sleep() ? GFP_NOIO : __GFP_HIGH;
	unsigned long page = take_page(gfp | __GFP_NOWARN);

	for (int i = 0; !page && i < RESERVE_PAGES; i++)
		page = xchg(&reserve[i], 0);
	return (unsigned long *)page;
}

void rf_shadow_refill(void)
{
	for (int i = 0; i < RESERVE_PAGES; i++)
		if (!READ_ONCE(reserve[i]))
			WRITE_ONCE(reserve[i], take_page(GFP_KERNEL));
}

static bool back_page(unsigned long address)
{
	unsigned long *entry = top_entry(address);

	for (int level = top - 1; level >= 0; level--) {
		unsigned long old = READ_ONCE(*entry), *page = NULL;

		/* The CPU sets accessed bits in the entry, so the exchange can miss. */
		while (below(old) == blank[level]) {
			page = page ?: new_page();
			if (!page)
				return false;
			copy_page(page, blank[level]);
			if (try_cmpxchg(entry, &old, entry_for(page, level))) {
				old = entry_for(page, level);
				page = NULL;
			}
		}
		rf_shadow_free(page);
		if (level)
			entry = entry_in(below(old), level, address);
	}
	return true;
}

/* Makes this CPU forget that a page was not backed. */
void rf_shadow_refresh(const u8 *shadow)
{
	asm volatile("invlpg (%0)" : : "r" (shadow) : "memory");
}

/* Makes a part of the shadow writable. */
bool rf_shadow_back(u8 *shadow, unsigned long size)
{
	unsigned long end = min((unsigned long)shadow + size, base + length);

	for (unsigned long at = (unsigned long)shadow & PAGE_MASK; at < end; at += PAGE_SIZE) {
		if (!back_page(at))
			return false;
		rf_shadow_refresh((u8 *)at);
	}
	return true;
}

static unsigned long *leaf_entry(const u8 *shadow)
{
	unsigned long *entry = top_entry((unsigned long)shadow);

	for (int level = top - 1; level; level--)
		entry = entry_in(below(READ_ONCE(*entry)), level, (unsigned long)shadow);
	return entry;
}

/* Of a backed page, since this was last asked. A hint: a CPU that remembers the bit leaves it. */
bool rf_shadow_was_written(const u8 *shadow)
{
	return test_and_clear_bit(_PAGE_BIT_DIRTY, leaf_entry(shadow));
}

/* Gives a backed page, no longer mapped, if it is empty. The machine must be stopped. */
void *rf_shadow_unmap(const u8 *shadow)
{
	unsigned long *entry = leaf_entry(shadow), *page = below(*entry);

	if (memchr_inv(page, 0, PAGE_SIZE))
		return NULL;
	WRITE_ONCE(*entry, entry_for(blank[0], 0));
	return page;
}

struct visitor {
	void (*action)(const u8 *shadow, unsigned long address, void *data);
	void *data;
	/* Frees each page and table, in place of the action. */
	bool frees;
};

static void visit(unsigned long entry, unsigned int level, unsigned long shadow,
		  const struct visitor *visitor)
{
	unsigned long *page = below(entry);

	if (page == blank[level])
		return;
	for (unsigned long i = 0; level && i < PTRS_PER_PTE; i++)
		visit(READ_ONCE(page[i]), level - 1, shadow + (i << shift_of(level)), visitor);
	if (visitor->frees)
		free_page((unsigned long)page);
	else if (!level)
		visitor->action((u8 *)page, (shadow - rf_shadow_offset) << 3, visitor->data);
	cond_resched();
}

/* Gives each backed page, and the first address that it describes. Needs the domains' mutex. */
void rf_shadow_each(void (*action)(const u8 *shadow, unsigned long address, void *data),
		    void *data)
{
	struct visitor visitor = { .action = action, .data = data };

	for (unsigned long at = base; at < base + length; at += 1UL << shift_of(top))
		visit(READ_ONCE(*top_entry(at)), top - 1, at, &visitor);
}

void rf_shadow_flush(void *unused)
{
	__flush_tlb_all();
}

static struct vm_struct *reserve_addresses(unsigned long size)
{
	typeof(&get_vm_area) function = rf_find_function("get_vm_area");

	if (!function)
		return NULL;
	static_call_update(rf_get_vm_area, function);
	return static_call(rf_get_vm_area)(size, VM_IOREMAP);
}

static void free_pool(void)
{
	for (int i = 0; i < ARRAY_SIZE(blank); i++)
		free_page((unsigned long)blank[i]);
	for (int i = 0; i < RESERVE_PAGES; i++)
		free_page(reserve[i]);
}

int rf_shadow_init(void)
{
	unsigned long unit;

	top = pgdir_shift > 39 ? 4 : 3;
	unit = 1UL << shift_of(top);
	rf_shadow_floor = -(1UL << (pgdir_shift + ENTRY_BITS - 1));
	length = -rf_shadow_floor >> 3;

	for (int level = 0; level < top; level++) {
		blank[level] = (unsigned long *)get_zeroed_page(GFP_KERNEL);
		if (!blank[level])
			goto fail;
		if (level)
			memset_l(blank[level], entry_for(blank[level - 1], level - 1),
				 PTRS_PER_PTE);
	}
	/* A check reads a few bytes past the granule of the last address. */
	length += unit;
	area = reserve_addresses(length + unit);
	if (!area)
		goto fail;
	base = ALIGN((unsigned long)area->addr, unit);
	rf_shadow_offset = base - (rf_shadow_floor >> 3);
	for (unsigned long at = base; at < base + length; at += unit)
		WRITE_ONCE(*top_entry(at), entry_for(blank[top - 1], top - 1));
	on_each_cpu(rf_shadow_flush, NULL, 1);
	rf_shadow_refill();
	return 0;
fail:
	free_pool();
	return -ENOMEM;
}

void rf_shadow_exit(void)
{
	for (unsigned long at = base; at < base + length; at += 1UL << shift_of(top)) {
		unsigned long entry = xchg(top_entry(at), 0);

		if (below(entry) == blank[top - 1])
			continue;
		on_each_cpu(rf_shadow_flush, NULL, 1);
		visit(entry, top - 1, at, &(struct visitor){ .frees = true });
	}
	on_each_cpu(rf_shadow_flush, NULL, 1);
	free_vm_area(area);
	free_pool();
}
