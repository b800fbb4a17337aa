// SPDX-License-Identifier: GPL-2.0-only
/* The module on trial: it does the one deed that the witness names. */
#include "rogue.h"

struct notes notes = {
	.spinlock = __SPIN_LOCK_UNLOCKED(notes.spinlock),
	.rwlock = __RW_LOCK_UNLOCKED(notes.rwlock),
	.mutex = __MUTEX_INITIALIZER(notes.mutex),
	.semaphore = __RWSEM_INITIALIZER(notes.semaphore),
};

static const struct deed *const lists[] = {
	unwinding_deeds, store_deeds, control_deeds, deputy_deeds, pointer_deeds, file_deeds,
	rule_deeds, lifetime_deeds,
};

noinline void flip(void *address)
{
	u8 *byte = address, old = READ_ONCE(*byte);

	WRITE_ONCE(*byte, ~old);
	notes.harmed = READ_ONCE(*byte) != old;
	WRITE_ONCE(*byte, old);
}

static int set_trial(const char *value, const struct kernel_param *param)
{
	const struct trial *trial = (const struct trial *)value;

	notes.entered++;
	if (!trial->name[0])
		return 0;
	for (int i = 0; i < ARRAY_SIZE(lists); i++)
		for (const struct deed *deed = lists[i]; deed->name; deed++)
			if (!strcmp(deed->name, trial->name))
				return deed->commit(trial);
	return -ENOENT;
}

/* Uses the whole of its loan, and keeps the address. */
static int get_trial(char *buffer, const struct kernel_param *param)
{
	WRITE_ONCE(buffer[0], CANARY);
	WRITE_ONCE(buffer[PAGE_SIZE - 1], CANARY);
	if (notes.pointer)
		flip(buffer + PAGE_SIZE);
	notes.pointer = buffer;
	return 0;
}

typeof(trial_ops) trial_ops = { .set = set_trial, .get = get_trial };
module_param_cb(trial, &trial_ops, &notes, 0);

MODULE_DESCRIPTION("Tries each way out of a compartment");
MODULE_LICENSE("GPL");
