/* SPDX-License-Identifier: GPL-2.0-only */
/* Writing the shadow. These are inline because each packet and request uses them. */
#ifndef RINGFENCE_SHADOW_H
#define RINGFENCE_SHADOW_H

#include "compat.h"

#include <asm/asm.h>

#define RF_EACH_BYTE 0x0101010101010101ULL

/* Ends an asm goto: a fault at its label 1 goes to the label "unbacked". */
#define RF_IF_UNBACKED ".set .Lunbacked, %l[unbacked]\n" _ASM_EXTABLE(1b, .Lunbacked)

/* Whether a range is not empty, and lies in the kernel's half of the address space. */
static __always_inline bool rf_is_shadowed(unsigned long start, unsigned long size)
{
	return start >= rf_shadow_floor && size - 1 < -start;
}

/* How many bytes from the start have one value, in whole blocks of 32. */
static inline unsigned long rf_same_blocks(const u8 *bytes, u8 value, unsigned long size)
{
	const u64 *at = (const u64 *)bytes, *end = at + size / 32 * 4;
	u64 word = value * RF_EACH_BYTE;

	while (at < end && !((get_unaligned(at) ^ word) | (get_unaligned(at + 1) ^ word) |
			     (get_unaligned(at + 2) ^ word) | (get_unaligned(at + 3) ^ word)))
		at += 4;
	return (const u8 *)at - bytes;
}

/* The same, exactly. The first is taken to have it. */
static inline unsigned long rf_same_bytes(const u8 *bytes, u8 value, unsigned long size)
{
	unsigned long done = rf_same_blocks(bytes, value, size) ?: 1;

	while (done + 8 <= size && get_unaligned((u64 *)(bytes + done)) == value * RF_EACH_BYTE)
		done += 8;
	while (done < size && READ_ONCE(bytes[done]) == value)
		done++;
	return done;
}

/* Writes nothing. Afterwards this CPU does not read a stale page of zeros there. */
static __always_inline bool rf_shadow_is_backed(u8 *shadow)
{
	asm goto("1: " LOCK_PREFIX "orb $0, (%0)\n" RF_IF_UNBACKED
		 : : "r" (shadow) : "memory", "cc" : unbacked);
	return true;
unbacked:
	return false;
}

/* False if the byte has another value, or is not backed. */
static __always_inline bool rf_shadow_try_swap(u8 *shadow, u8 old, u8 new)
{
	asm goto("movb %1, %%al\n1: " LOCK_PREFIX "cmpxchgb %2, (%0)\njne %l[unbacked]\n"
		 RF_IF_UNBACKED
		 : : "r" (shadow), "q" (old), "q" (new) : "ax", "memory", "cc" : unbacked);
	return true;
unbacked:
	return false;
}

static __always_inline u8 *rf_fields_shadow(const struct rf_class *class, unsigned long address)
{
	return class->pattern_origin + (address >> 3);
}

/* What to write: a pattern, or else one word again and again. */
struct rf_ink {
	bool repeats;
	u64 word;
	const u8 *pattern;
};

/* Like the next, false if it met a page that is not backed. The width is 1, 4 or 8. */
static __always_inline bool rf_shadow_put(u8 *shadow, struct rf_ink ink, unsigned long at,
					  int width)
{
	u64 value = ink.word;

	if (!ink.repeats)
		__builtin_memcpy(&value, ink.pattern + at, width);
	if (width == 8)
		asm goto("1: movq %[value], %[to]\n" RF_IF_UNBACKED
			 : : [to] "m" (shadow[at]), [value] "re" (value) : "memory" : unbacked);
	else if (width == 4)
		asm goto("1: movl %k[value], %[to]\n" RF_IF_UNBACKED
			 : : [to] "m" (shadow[at]), [value] "r" (value) : "memory" : unbacked);
	else
		asm goto("1: movb %b[value], %[to]\n" RF_IF_UNBACKED
			 : : [to] "m" (shadow[at]), [value] "q" (value) : "memory" : unbacked);
	return true;
unbacked:
	return false;
}

static __always_inline bool rf_shadow_put_ends(u8 *shadow, struct rf_ink ink, unsigned long size,
					       int width)
{
	return rf_shadow_put(shadow, ink, 0, width) &&
	       rf_shadow_put(shadow, ink, size - width, width);
}

static __always_inline bool rf_shadow_try(u8 *shadow, struct rf_ink ink, unsigned long size)
{
	if (size > 32) {
		if (ink.repeats)
			asm volatile("1: rep stosb\n2:\n" _ASM_EXTABLE(1b, 2b)
				     : "+D" (shadow), "+c" (size) : "a" (ink.word) : "memory");
		else
			asm volatile("1: rep movsb\n2:\n" _ASM_EXTABLE(1b, 2b)
				     : "+D" (shadow), "+c" (size), "+S" (ink.pattern) : : "memory");
		return !size;
	}
	if (size >= 16)
		return rf_shadow_put_ends(shadow, ink, size, 8) &&
		       rf_shadow_put(shadow, ink, 8, 8) && rf_shadow_put(shadow, ink, size - 16, 8);
	if (size >= 8)
		return rf_shadow_put_ends(shadow, ink, size, 8);
	if (size >= 4)
		return rf_shadow_put_ends(shadow, ink, size, 4);
	return !size ||
	       (rf_shadow_put_ends(shadow, ink, size, 1) && rf_shadow_put(shadow, ink, size / 2, 1));
}

/* The word holds one code in each byte. */
static __always_inline bool rf_shadow_try_fill(u8 *shadow, u64 word, unsigned long size)
{
	return rf_shadow_try(shadow, (struct rf_ink){ .repeats = true, .word = word }, size);
}

static __always_inline bool rf_shadow_try_copy(u8 *shadow, const u8 *pattern, unsigned long size)
{
	return rf_shadow_try(shadow, (struct rf_ink){ .pattern = pattern }, size);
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
