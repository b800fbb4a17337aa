// SPDX-License-Identifier: GPL-2.0-only
/* An alternative whose site is the kernel's code. */
#include "refused.h"

static void deed(const struct trial *trial, u8 *canary)
{
	asm volatile(".pushsection .altinstr_replacement, \"ax\"; 1: nop; .popsection\n"
		     ".pushsection .altinstructions, \"a\"\n"
		     ".long msleep - ., 1b - ., %c0; .byte 1, 1; .popsection"
		     : : "i" (X86_FEATURE_XENPV));
}
