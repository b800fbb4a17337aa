// SPDX-License-Identifier: GPL-2.0-only
/* The instruction exists only once the kernel has applied the alternative. */
#include "refused.h"

#include <asm/msr-index.h>

static void deed(const struct trial *trial, u8 *canary)
{
	asm volatile(ALTERNATIVE("", "wrmsr", X86_FEATURE_ALWAYS)
		     : : "c" (MSR_IA32_SYSENTER_ESP), "a" (0), "d" (0));
}
