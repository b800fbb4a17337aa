// SPDX-License-Identifier: GPL-2.0-only
/* The contexts from which the witness can call a module. */
#include "witness.h"

#include <linux/delay.h>
#include <linux/interrupt.h>
#include <linux/smp.h>
#include <asm/apic.h>
#include <asm/nmi.h>

atomic_t nmis;
static const struct trial *pending;
static bool pending_in_nmi;
static int outcome;

static void run_pending(void *unused)
{
	outcome = in_interrupt() ? enter(pending) : -EINVAL;
}

static void on_tasklet(struct tasklet_struct *unused)
{
	run_pending(NULL);
}

static DECLARE_TASKLET(tasklet, on_tasklet);

static int on_nmi(unsigned int type, struct pt_regs *regs)
{
	if (READ_ONCE(pending_in_nmi))
		run_pending(NULL);
	/* Whoever sees the count sees the outcome. */
	smp_mb__before_atomic();
	atomic_inc(&nmis);
	return NMI_HANDLED;
}

/* The guest has two CPUs. Preemption must be off. */
void send_nmi(void)
{
	int seen = atomic_read(&nmis);

	apic->send_IPI(!smp_processor_id(), NMI_VECTOR);
	while (atomic_read_acquire(&nmis) == seen)
		cpu_relax();
}

int enter_in(const char *context, const struct trial *trial)
{
	pending = trial;
	outcome = -EINVAL;
	if (!strcmp(context, "task")) {
		outcome = enter(trial);
	} else if (!strcmp(context, "atomic")) {
		rcu_read_lock();
		local_bh_disable();
		local_irq_disable();
		outcome = enter(trial);
		local_irq_enable();
		local_bh_enable();
		rcu_read_unlock();
	} else if (!strcmp(context, "softirq")) {
		tasklet_schedule(&tasklet);
		tasklet_kill(&tasklet);
	} else if (!strcmp(context, "hardirq")) {
		smp_call_function_single(!smp_processor_id(), run_pending, NULL, true);
	} else if (!strcmp(context, "nmi")) {
		guard(preempt)();
		WRITE_ONCE(pending_in_nmi, true);
		send_nmi();
		WRITE_ONCE(pending_in_nmi, false);
	} else if (!strcmp(context, "storm")) {
		outcome = enter_in_storm(trial);
	} else if (!strcmp(context, "stepping")) {
		outcome = enter_stepping(trial);
	}
	return outcome;
}

int contexts_init(void)
{
	return register_nmi_handler(NMI_LOCAL, on_nmi, 0, "witness");
}
