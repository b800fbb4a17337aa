// SPDX-License-Identifier: GPL-2.0-only
/*
 * An allocator with its own free list. Through the supervisor, each caller can write its own
 * slots and no others, and only until they are put back. Try `ringfence run examples/pool`.
 */
#include <linux/bitops.h>
#include <linux/module.h>

#include <ringfence_supervisor.h>

#include "pool.h"

static char slots[BITS_PER_LONG][POOL_SLOT];
static unsigned long taken;

void *pool_get(void)
{
	for (int i = 0; i < ARRAY_SIZE(slots); i++) {
		if (test_and_set_bit(i, &taken))
			continue;
		if (!ringfence_perm_alloc(slots[i], POOL_SLOT))
			return slots[i];
		clear_bit(i, &taken);
		break;
	}
	return NULL;
}
EXPORT_SYMBOL_GPL(pool_get);

void pool_put(const void *slot)
{
	unsigned long i = (unsigned long)(slot - (void *)slots) / POOL_SLOT;

	/* This also ends the rights of any module to which the caller passed the slot on. */
	if (i < ARRAY_SIZE(slots) && !ringfence_perm_free(slots[i], POOL_SLOT))
		clear_bit(i, &taken);
}
EXPORT_SYMBOL_GPL(pool_put);

MODULE_DESCRIPTION("An example allocator that uses Ringfence's supervisor");
MODULE_LICENSE("GPL");
