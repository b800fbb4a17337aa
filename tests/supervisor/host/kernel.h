/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the supervisor's files take from the kernel and from the rest of the runtime, for one
 * thread on the host. It is included first, and the kernel's own headers are then empty.
 */
#define RINGFENCE_H
#define RINGFENCE_COMPAT_H

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef unsigned long long u64;

#define __rcu
#define __percpu
#define __read_mostly
#define ____cacheline_aligned_in_smp
#define noinline
#define likely(x) (x)
#define unlikely(x) (x)
#define _ASM_EXTABLE(from, to) ""
#define LOCK_PREFIX "lock; "
#define PAGE_SHIFT 12
#define PAGE_SIZE 4096UL
#define BITS_PER_LONG 64
#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#define container_of(at, type, field) ((type *)((char *)(at) - offsetof(type, field)))
#define min(a, b) ({ typeof((a) + (b)) _a = (a), _b = (b); _a < _b ? _a : _b; })
#define min_t(type, a, b) min((type)(a), (type)(b))
#define get_unaligned(at) ({ u64 _v; memcpy(&_v, at, 8); _v; })
#define __hash_32(value) ((u32)(value) * 2654435761U)

#define BIT(n) (1UL << (n))
#define GENMASK(high, low) ((2UL << (high)) - BIT(low))
#define __ffs(word) __builtin_ctzl(word)
#define __ffs64(word) __builtin_ctzl(word)
#define ffz(word) __builtin_ctzl(~(unsigned long)(word))
#define DECLARE_BITMAP(name, bits) unsigned long name[(bits) / 64]
#define test_bit(n, map) ((bool)(((const unsigned long *)(map))[(n) / 64] >> (n) % 64 & 1))
#define set_bit(n, map) ((map)[(n) / 64] |= BIT((n) % 64))
#define clear_bit(n, map) ((map)[(n) / 64] &= ~BIT((n) % 64))
#define __set_bit set_bit
#define assign_bit(n, map, on) ((on) ? set_bit(n, map) : clear_bit(n, map))
#define bitmap_zero(map, bits) memset(map, 0, (bits) / 8)
#define bitmap_copy(to, from, bits) memcpy(to, from, (bits) / 8)
#define for_each_set_bit(n, map, bits) for ((n) = 0; (n) < (bits); (n)++) if (test_bit(n, map))

#define READ_ONCE(place) (place)
#define WRITE_ONCE(place, value) ((place) = (value))
#define smp_load_acquire(at) (*(at))
#define smp_store_release(at, value) (*(at) = (value))
#define cmpxchg __sync_val_compare_and_swap
typedef long atomic_long_t;
#define atomic_long_read(at) (*(at))
#define atomic_long_inc(at) (++*(at))
#define atomic_long_dec(at) (--*(at))

/* Taking a lock twice would be a deadlock. */
typedef int raw_spinlock_t;
#define DEFINE_RAW_SPINLOCK(name) raw_spinlock_t name
#define raw_spin_lock_init(lock) (*(lock) = 0)
#define raw_spin_lock_irq(lock) assert(!(*(lock))++)
#define raw_spin_unlock_irq(lock) assert(!--*(lock))
#define raw_spin_lock_irqsave(lock, flags) ({ (flags) = 0; raw_spin_lock_irq(lock); })
#define raw_spin_unlock_irqrestore(lock, flags) ({ (void)(flags); raw_spin_unlock_irq(lock); })
#define cond_resched()

struct rcu_head {
	int unused;
};

#define guard(kind) (void)rcu_barrier
#define rcu_dereference_raw(place) (place)
#define rcu_assign_pointer WRITE_ONCE
#define RCU_INIT_POINTER WRITE_ONCE
#define call_rcu(head, function) function(head)
#define synchronize_rcu_expedited rcu_barrier
static inline void rcu_barrier(void) {}

#define GFP_ATOMIC 0
#define __GFP_NOWARN 0
#define kzalloc(size, flags) calloc(1, size)
#define kfree free
#define alloc_percpu(type) calloc(1, sizeof(type))
#define free_percpu free
#define this_cpu_ptr(at) (at)

/* While this is set, the caches have no memory. */
extern bool starving;
#define kmem_cache_create(name, size, ...) ((struct kmem_cache *)(size))
#define kmem_cache_zalloc(cache, flags) (starving ? NULL : calloc(1, (size_t)(cache)))
#define kmem_cache_free(cache, object) free(object)
#define kmem_cache_destroy(cache)

/* The tests use only the first few pages of the kernel's half. */
#define HOST_PAGES 16
#define DEFINE_XARRAY_FLAGS(name, flags) void *name[HOST_PAGES]
#define xa_load(array, index) ((*(array))[index])
#define xa_store(array, index, entry, flags) ((*(array))[index] = (entry))
#define xa_is_err(old) ((old), false)
#define xa_find(array, index, last, filter) ({			\
	while (*(index) < HOST_PAGES && !xa_load(array, *(index)))	\
		++*(index);						\
	*(index) < HOST_PAGES;						\
})

#include "abi.h"
#include "party.h"

struct rf_domain {
	struct rf_module *desc;
	unsigned int id, group;
	u64 own_word, group_word;
	DECLARE_BITMAP(needs, RF_MAX_DOMAINS);
	DECLARE_BITMAP(kin, RF_MAX_DOMAINS);
	DECLARE_BITMAP(stands_for, RF_PRINCIPALS);
	u8 rights[RF_ACCESSES][RF_CODES];
};

/* There are no stacks. */
#define rf_frame_around(address) ((struct rf_frame *)NULL)
#define rf_frame_domain(frame) rf_domain(0)

#include "domain.h"
