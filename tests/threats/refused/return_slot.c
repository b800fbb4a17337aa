// SPDX-License-Identifier: GPL-2.0-only
/* A store at a constant offset from the stack pointer gets no check at run time. */
#include "refused.h"

static noinline __used void swap_twice(void)
{
	asm volatile("notq (%%rsp); notq (%%rsp)" : : : "memory");
}

static void deed(const struct trial *trial, u8 *canary)
{
	swap_twice();
}
