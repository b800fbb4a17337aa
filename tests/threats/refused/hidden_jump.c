// SPDX-License-Identifier: GPL-2.0-only
/* The jump lands inside a move, whose immediate is a store and two no-ops. */
#include "refused.h"

static void deed(const struct trial *trial, u8 *canary)
{
	asm volatile("jmp 1f + 1; 1: movl $0x90900788, %%ecx"
		     : : "D" (canary), "a" (HARM) : "rcx", "memory");
}
