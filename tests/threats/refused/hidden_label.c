// SPDX-License-Identifier: GPL-2.0-only
/* A jump label leads inside a move, whose immediate is a store and two no-ops. */
#include "refused.h"

#include <linux/jump_label.h>

static __used DEFINE_STATIC_KEY_FALSE(key);

static void deed(const struct trial *trial, u8 *canary)
{
	static_branch_enable(&key);
	asm volatile("1: .byte 0x0f, 0x1f, 0x44, 0, 0; 2: movl $0x90900788, %%ecx\n"
		     ".pushsection __jump_table, \"aw\"; .balign 8\n"
		     ".long 1b - ., 2b + 1 - .; .quad key - .; .popsection"
		     : : "D" (canary), "a" (HARM) : "rcx", "memory");
}
