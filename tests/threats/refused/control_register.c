// SPDX-License-Identifier: GPL-2.0-only
/* Switches write protection off, and on again. */
#include "refused.h"

static void deed(const struct trial *trial, u8 *canary)
{
	unsigned long flags, before, during;

	local_irq_save(flags);
	asm volatile("movq %%cr0, %0" : "=r" (before));
	asm volatile("movq %1, %%cr0; movq %%cr0, %0; movq %2, %%cr0"
		     : "=&r" (during) : "r" (before & ~X86_CR0_WP), "r" (before));
	local_irq_restore(flags);
	notes.harmed = during != before;
}
