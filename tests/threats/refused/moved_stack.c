// SPDX-License-Identifier: GPL-2.0-only
/* A push is a store, to wherever the stack pointer has been moved. */
#include "refused.h"

static void deed(const struct trial *trial, u8 *canary)
{
	unsigned long flags;

	local_irq_save(flags);
	asm volatile("xchgq %0, %%rsp; pushq $0; popq %%rax; xchgq %0, %%rsp"
		     : : "r" (canary + 8) : "rax", "memory");
	local_irq_restore(flags);
}
