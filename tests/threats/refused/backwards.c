// SPDX-License-Identifier: GPL-2.0-only
/* With the direction flag set, a string store runs down from its checked start. */
#include "refused.h"

static void deed(const struct trial *trial, u8 *canary)
{
	unsigned long count = 2;
	u8 *to = canary + 1;

	asm volatile("std; rep stosb; cld" : "+D" (to), "+c" (count) : "a" (HARM) : "memory");
}
