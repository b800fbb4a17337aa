/* SPDX-License-Identifier: GPL-2.0-only */
/* Writing the shadow. These are inline because each packet and request uses them. */
#ifndef RINGFENCE_SHADOW_H
#define RINGFENCE_SHADOW_H

#include "ringfence.h"

#include <asm/asm.h>

#define RF_EACH_BYTE 0x0101010101010101ULL

static __always_inline u8 *rf_fields_shadow(const struct rf_class *class, unsigned long address)
{
	return class->pattern_origin + (address >> 3);
}

/* Stores a piece of the pattern, or without one of the word. A fault goes to "unbacked". */
#define rf_shadow_piece(type, at)						\
	asm goto("1: mov%z0 %1, %0\n" _ASM_EXTABLE(1b, %l[unbacked])		\
		 : : "m" (*(type *)(shadow + (at))),				\
		     "qe" ((type)(repeats ? word : *(const type *)(pattern + (at))))	\
		 : "memory" : unbacked)

/* False if it met a page that is not backed. */
static __always_inline bool rf_shadow_try(u8 *shadow, unsigned long size, bool repeats, u64 word,
					  const u8 *pattern)
{
	if (size > 32) {
		if (repeats)
			asm volatile("1: rep stosb\n2:\n" _ASM_EXTABLE(1b, 2b)
				     : "+D" (shadow), "+c" (size) : "a" (word) : "memory");
		else
			asm volatile("1: rep movsb\n2:\n" _ASM_EXTABLE(1b, 2b)
				     : "+D" (shadow), "+c" (size), "+S" (pattern) : : "memory");
		return !size;
	}
	if (size >= 16) {
		rf_shadow_piece(u64, 0);
		rf_shadow_piece(u64, 8);
		rf_shadow_piece(u64, size - 16);
		rf_shadow_piece(u64, size - 8);
	} else if (size >= 8) {
		rf_shadow_piece(u64, 0);
		rf_shadow_piece(u64, size - 8);
	} else if (size >= 4) {
		rf_shadow_piece(u32, 0);
		rf_shadow_piece(u32, size - 4);
	} else if (size) {
		rf_shadow_piece(u8, 0);
		rf_shadow_piece(u8, size / 2);
		rf_shadow_piece(u8, size - 1);
	}
	return true;
unbacked:
	return false;
}

/* The word holds one code in each byte. */
static __always_inline bool rf_shadow_try_fill(u8 *shadow, u64 word, unsigned long size)
{
	return rf_shadow_try(shadow, size, true, word, NULL);
}

static __always_inline bool rf_shadow_try_copy(u8 *shadow, const u8 *pattern, unsigned long size)
{
	return rf_shadow_try(shadow, size, false, 0, pattern);
}

static __always_inline bool rf_shadow_fill(u8 *shadow, u8 code, unsigned long size)
{
	while (unlikely(!rf_shadow_try_fill(shadow, code * RF_EACH_BYTE, size)))
		if (!rf_shadow_back(shadow, size))
			return false;
	return true;
}

static __always_inline bool rf_shadow_copy(u8 *shadow, const u8 *pattern, unsigned long size)
{
	while (unlikely(!rf_shadow_try_copy(shadow, pattern, size)))
		if (!rf_shadow_back(shadow, size))
			return false;
	return true;
}

#endif
