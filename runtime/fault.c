// SPDX-License-Identifier: GPL-2.0-only
/*
 * Decides which allocations fail, to test a module's error paths. Only gates that were made for
 * that ask. The outcome depends on nothing but the seed and on how many have asked since a
 * parameter was last set.
 */
#include "ringfence.h"

#include <linux/gfp.h>
#include <linux/jhash.h>
#include <linux/stacktrace.h>

#define MILLION 1000000
#define MAX_FRAMES 24
#define MAX_NAME 64

atomic_long_t rf_failed_allocations;

static unsigned int per_million, seed, nth;
static char spared[4 * MAX_NAME];
static atomic_t asked;

static int set_and_restart(const char *text, const struct kernel_param *param)
{
	int error = param_set_uint(text, param);

	atomic_set(&asked, 0);
	return error;
}

static const struct kernel_param_ops ops = { .set = set_and_restart, .get = param_get_uint };

module_param_cb(fail_per_million, &ops, &per_million, 0600);
MODULE_PARM_DESC(fail_per_million, "The share of allocations that fail");
module_param_cb(fail_seed, &ops, &seed, 0600);
MODULE_PARM_DESC(fail_seed, "Chooses which those are");
module_param_cb(fail_nth, &ops, &nth, 0600);
MODULE_PARM_DESC(fail_nth, "One allocation that fails, counted from 1");
module_param_string(fail_spared, spared, sizeof(spared), 0600);
MODULE_PARM_DESC(fail_spared, "Functions, with commas between them, under which none fails");

static bool is_listed(const char *name)
{
	size_t length = strcspn(name, ". ");

	for (const char *at = spared; *at; at += strspn(at, ",\n")) {
		size_t own = strcspn(at, ",\n");

		if (own == length && !strncmp(at, name, length))
			return true;
		at += own;
	}
	return false;
}

static noinline bool is_spared(void)
{
	unsigned long trace[MAX_FRAMES];
	unsigned int count = spared[0] ? stack_trace_save(trace, MAX_FRAMES, 0) : 0;
	char name[MAX_NAME];

	for (int i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "%ps", (void *)trace[i] - 1);
		if (is_listed(name))
			return true;
	}
	return false;
}

/* A pool waits for an element to come back, if it may sleep. */
unsigned long rf_fails(gfp_t flags, bool pooled)
{
	unsigned int number;

	if (flags & __GFP_NOFAIL || (pooled && gfpflags_allow_blocking(flags)))
		return false;
	number = atomic_inc_return(&asked);
	if ((!number || number != READ_ONCE(nth)) &&
	    reciprocal_scale(jhash_1word(number, READ_ONCE(seed)), MILLION) >= READ_ONCE(per_million))
		return false;
	if (is_spared()) {
		/* The next one takes its number. */
		if (number == READ_ONCE(nth))
			atomic_dec(&asked);
		return false;
	}
	atomic_long_inc(&rf_failed_allocations);
	return true;
}
EXPORT_SYMBOL(rf_fails);
