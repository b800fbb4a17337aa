// SPDX-License-Identifier: GPL-2.0-only
/* Its 512 bytes are more than any check covers. */
#include "refused.h"

static void deed(const struct trial *trial, u8 *canary)
{
	asm volatile("fxsaveq (%0)" : : "r" (trial->page) : "memory");
}
