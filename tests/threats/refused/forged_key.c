// SPDX-License-Identifier: GPL-2.0-only
/* The loader writes to a jump label's key, and this one is another kernel variable. */
#include "refused.h"

static void deed(const struct trial *trial, u8 *canary)
{
	asm volatile("1: .byte 0x0f, 0x1f, 0x44, 0, 0; 2:\n"
		     ".pushsection __jump_table, \"aw\"; .balign 8\n"
		     ".long 1b - ., 2b - .; .quad empty_zero_page + 64 - .; .popsection");
}
