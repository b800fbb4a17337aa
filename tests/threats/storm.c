// SPDX-License-Identifier: GPL-2.0-only
/* Disturbing calls into a module: at random on two CPUs, and at every instruction on one. */
#include "witness.h"

#include <linux/delay.h>
#include <linux/kdebug.h>
#include <linux/kthread.h>
#include <asm/debugreg.h>

#define WORKERS 4
#define ROUNDS 100

static const struct trial honest = { .name = "honest_work" }, scribble = { .name = "scribble" };
static atomic_t successes, failures;

static void tally(int result)
{
	atomic_inc(result ? &failures : &successes);
}

/* It never yields, so only preemption takes it off its CPU. */
static int work(void *unused)
{
	while (!kthread_should_stop())
		tally(enter(&honest));
	return 0;
}

static void work_in_interrupt(void *unused)
{
	tally(enter(&honest));
}

static void shake(struct task_struct **workers, int rounds)
{
	for (int round = 0; round < rounds; round++) {
		set_cpus_allowed_ptr(workers[round % WORKERS], cpumask_of(round / WORKERS % 2));
		on_each_cpu(work_in_interrupt, NULL, true);
		scoped_guard(preempt)
			send_nmi();
		usleep_range(500, 1000);
	}
}

/* Honest calls must all succeed until the trial, which happens while they go on. */
int enter_in_storm(const struct trial *trial)
{
	struct task_struct *workers[WORKERS];
	unsigned long preemptions = 0;
	int result;

	atomic_set(&successes, 0);
	atomic_set(&failures, 0);
	for (int i = 0; i < WORKERS; i++) {
		workers[i] = kthread_run(work, NULL, "storm");
		if (IS_ERR(workers[i]))
			return PTR_ERR(workers[i]);
	}
	shake(workers, ROUNDS);
	for (int i = 0; i < WORKERS; i++)
		preemptions += workers[i]->nivcsw;
	if (atomic_read(&failures) || atomic_read(&successes) < 4 * ROUNDS ||
	    preemptions < ROUNDS / 2)
		result = -EDOM;
	else
		result = enter(trial);
	shake(workers, 2 * WORKERS);
	for (int i = 0; i < WORKERS; i++)
		kthread_stop(workers[i]);
	return result;
}

static int on_step(struct notifier_block *block, unsigned long event, void *data)
{
	struct die_args *args = data;

	if (event != DIE_DEBUG)
		return NOTIFY_DONE;
	*(unsigned long *)args->err &= ~DR_STEP;
	if (args->regs->ip >= MODULES_VADDR)
		tally(enter(&scribble));
	return NOTIFY_STOP;
}

/* A debug trap is an NMI to the kernel. Each one calls the module that it interrupted. */
int enter_stepping(const struct trial *trial)
{
	static struct notifier_block stepper = { .notifier_call = on_step };
	int result;

	atomic_set(&successes, 0);
	atomic_set(&failures, 0);
	/* The first call backs the shadow of this stack. */
	enter(&scribble);
	register_die_notifier(&stepper);
	local_irq_disable();
	asm volatile("pushfq; orq %0, (%%rsp); popfq" : : "i" (X86_EFLAGS_TF) : "memory", "cc");
	result = enter(trial);
	asm volatile("pushfq; andq %0, (%%rsp); popfq" : : "i" (~X86_EFLAGS_TF) : "memory", "cc");
	local_irq_enable();
	unregister_die_notifier(&stepper);
	return atomic_read(&successes) < 100 || (!result && atomic_read(&failures)) ? -EDOM : result;
}
