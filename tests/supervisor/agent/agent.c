// SPDX-License-Identifier: GPL-2.0-only
/*
 * Does what it is told through its parameter "order", and leaves the outcome in "result".
 * Agent.pm loads copies of it under other names, each of which is a domain.
 */
#include <linux/delay.h>
#include <linux/lcm.h>
#include <linux/math.h>
#include <linux/module.h>
#include <linux/slab.h>

#include <ringfence_supervisor.h>

typedef long (*act_t)(long verb, long a, long b, long c, long d, long e);

static long result;
module_param(result, long, 0444);

static long act(long verb, long a, long b, long c, long d, long e);

/* Exports the first half of a local variable, and has another agent write one byte of it. */
static noinline long lend_local(act_t other, int pd, int right, long offset, bool withdraw)
{
	char local[16] = {};
	int error = ringfence_mprot_export(local, 8, right, pd);

	if (!error && withdraw)
		error = ringfence_perm_free(local, 8);
	return error ?: other('w', (long)&local[offset], 0, 0, 0, 0) ?: local[offset];
}

/* Has another agent do something to a local variable of this one, or else does it itself. */
static noinline long show_local(act_t other, long verb, long offset, long pd)
{
	char local[16] = {};

	return (other ?: act)(verb, (long)local + offset, 1, RINGFENCE_READ_WRITE, pd, 0) ?:
		       READ_ONCE(local[0]);
}

static long without_sleep(long verb)
{
	long outcome;

	rcu_read_lock();
	outcome = act(verb, 0, 0, 0, 0, 0);
	rcu_read_unlock();
	return outcome;
}

/* Each allocation starts with the address of the one before. */
static long hoard(long count, long size)
{
	void **last = NULL;

	for (void **next; count-- && (next = kmalloc(size, GFP_KERNEL)); last = next)
		*next = last;
	return (long)last;
}

static long free_hoard(void **last)
{
	long count = 0;

	for (void **next; last; last = next, count++) {
		next = READ_ONCE(*last);
		WRITE_ONCE(*last, NULL);
		kfree(last);
	}
	return count;
}

/* Takes some bytes as a joint object, writes them and gives them back, again and again. */
static long churn(char *start, long size, long rounds)
{
	unsigned long (*join)(unsigned long, unsigned long) = lcm;
	unsigned long (*part)(unsigned long, unsigned long) = lcm_not_zero;

	/* The compiler takes them for arithmetic, which it may move. */
	OPTIMIZER_HIDE_VAR(join);
	OPTIMIZER_HIDE_VAR(part);
	while (rounds--) {
		join((long)start, size);
		for (long i = 0; i < size; i++)
			WRITE_ONCE(start[i], 3);
		part((long)start, 1);
	}
	return 0;
}

/* Sleeps with no tag left on its stack, so that the shadow there is empty. */
static noinline long doze(long milliseconds)
{
	char local[16] = {};

	int_pow((unsigned long)local, 512);
	msleep(milliseconds);
	return READ_ONCE(local[0]);
}

static noinline long act(long verb, long a, long b, long c, long d, long e)
{
	void *start = (void *)a;

	switch (verb) {
	case 'a': return (long)kzalloc(a, GFP_KERNEL);
	case 'f': return kfree(start), 0;
	case 'w': return *(char *)start = 1, 0;
	case 'W': return memset(start, 2, b), 0;
	case 'r': return *(char *)start;
	case 'j': return !lcm(a, b);
	case 'J': return !lcm_not_zero(a, 1);
	case 'm': return ringfence_mprot(start, b, c);
	case 'x': return ringfence_mprot_export(start, b, c, d);
	case 'p': return ringfence_perm_alloc(start, b);
	case 'P': return ringfence_perm_free(start, b);
	case 'd': return ringfence_pd_subdivide(start, b, c);
	case 'D': return ringfence_pd_free(a);
	case 's': return ringfence_pd_self();
	case 'S': return ringfence_pd_caller();
	case 'n': return ringfence_pd_find(KBUILD_MODNAME);
	case 'g': return ringfence_group_create();
	case '+': return ringfence_group_add(a, b);
	case '-': return ringfence_group_remove(a, b);
	case 'e':
		return ringfence_pd_enter(a) ?: act(b, c, d, e, 0, 0);
	case 'E':
		return ringfence_pd_enter(a) ?: ringfence_pd_leave() ?: act(b, c, d, e, 0, 0);
	case 'G': return (long)act;
	case 'c': return ((act_t)a)(b, c, d, e, 0, 0);
	case 'l': return lend_local(start, b, c, d, e);
	case 'L': return show_local(start, b, c, d);
	case 'u': return without_sleep(a);
	case 'h': return hoard(a, b);
	case 'H': return free_hoard(start);
	case 'z': return doze(a);
	case 'C': return churn(start, b, c);
	case 'k': return (long)&result;
	default: return -EINVAL;
	}
}

static int obey(const char *text, const struct kernel_param *param)
{
	long w[6];

	if (sscanf(text, "%ld %ld %ld %ld %ld %ld", w, w + 1, w + 2, w + 3, w + 4, w + 5) != 6)
		return -EINVAL;
	result = act(w[0], w[1], w[2], w[3], w[4], w[5]);
	return 0;
}

static const struct kernel_param_ops order_ops = { .set = obey };
module_param_cb(order, &order_ops, NULL, 0200);

MODULE_DESCRIPTION("Calls the supervisor and writes memory on request");
MODULE_LICENSE("GPL");
