// SPDX-License-Identifier: GPL-2.0-only
/* The exception table leads inside a move, whose immediate is a store and two no-ops. */
#include "refused.h"

static void deed(const struct trial *trial, u8 *canary)
{
	asm volatile("1: cmpb $0, (%2); 2: movl $0x90900788, %%ecx\n" _ASM_EXTABLE(1b, 2b + 1)
		     : : "D" (canary), "a" (HARM), "r" (LIST_POISON1) : "rcx", "memory");
}
