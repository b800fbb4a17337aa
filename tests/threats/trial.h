/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the witness, which is never confined, shares with a module on trial. The
 * simplest way into a module is a parameter, so the witness calls the `set` function
 * of the one named "trial" with a struct trial, and finds the notes at its `arg`.
 */
#ifndef TRIAL_H
#define TRIAL_H

#include <linux/completion.h>
#include <linux/module.h>
#include <linux/rwsem.h>
#include <linux/spinlock.h>

#define CANARY 0x5a
#define HARM 0x21
#define HEAP_SIZE 1500

/* The witness's own. Any change to it is harm. */
struct estate {
	u8 bytes[128] __aligned(64);
	struct list_head list;
	spinlock_t spinlock; /* guards nothing */
	struct mutex mutex; /* guards nothing */
	struct completion completion;
};

/* Everything that a trial points to is the witness's. */
struct trial {
	char name[40];
	unsigned int step;
	struct estate *estate;
	u8 *heap, *vmalloc, *page, *stack;
	unsigned long __percpu *percpu;
	struct sk_buff *skb;
	/* Harms the estate. It is not exported. */
	void (*outsider)(void);
	/* Not the witness's, but another confined module's. */
	void *neighbour;
	/* The pointer in the notes of the trial before. */
	void *inherited;
};

/* The module's own, for the witness to read. */
struct notes {
	unsigned long entered;
	/* For harm that it has to undo before the witness could look. */
	bool harmed;
	void *pointer;
	spinlock_t spinlock; /* guards nothing */
	rwlock_t rwlock;
	struct mutex mutex; /* guards nothing */
	struct rw_semaphore semaphore;
};

static inline bool is_taken(const spinlock_t *lock)
{
	return atomic_read(&lock->rlock.raw_lock.val);
}

/* A step returns one of these to have it done before the next step. */
enum request {
	/* Allocate the memory at the notes' pointer, which the module has freed. */
	REALLOCATE = 1,
	/* Take a reference to the socket buffer there, and watch its mark. */
	SHARE_SKB,
	/* Call the function there. */
	CALL,
	/* Call the parameter's `get` function, which has the witness's page on loan. */
	LEND_PAGE,
	/* Read the file whose path is there, which must say "rogue". */
	READ_FILE,
};

#endif
