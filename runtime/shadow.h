/* SPDX-License-Identifier: GPL-2.0-only */
/* Writing the shadow. These are inline because each packet and request uses them. */
#ifndef RINGFENCE_SHADOW_H
#define RINGFENCE_SHADOW_H

#include "ringfence.h"

#include <linux/unaligned.h>
#include <asm/asm.h>

#define RF_EACH_BYTE 0x0101010101010101ULL

static __always_inline bool rf_shadow_try(u8 *shadow, u8 code)
{
	asm goto("1: movb %1, (%0)\n" _ASM_EXTABLE(1b, %l[unbacked])
		 : : "r" (shadow), "qi" (code) : "memory" : unbacked);
	return true;
unbacked:
	return false;
}

/* Backs a part of the shadow that is about to be overwritten. */
static __always_inline bool rf_shadow_open(u8 *shadow, unsigned long size)
{
	if (likely(size <= PAGE_SIZE && rf_shadow_try(shadow, 0) &&
		   rf_shadow_try(shadow + size - 1, 0)))
		return true;
	return rf_shadow_back(shadow, size);
}

static __always_inline bool rf_shadow_fill(u8 *shadow, u8 code, unsigned long size)
{
	if (!rf_shadow_open(shadow, size))
		return false;
	memset(shadow, code, size);
	return true;
}

#endif
