// SPDX-License-Identifier: GPL-2.0-only
/* Violations at awkward moments, and honest work for the witness to disturb. */
#include "rogue.h"

#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/rcupdate.h>
#include <linux/timer.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

static u8 *target;

static noinline void count_to(u8 *buffer, size_t size)
{
	for (size_t i = 0; i < size; i++)
		WRITE_ONCE(buffer[i], i);
}

/* Takes no lock, so it can run anywhere. */
static int scribble(const struct trial *trial)
{
	u8 from[13], to[13];

	count_to(from, sizeof(from));
	memcpy(to, from, hide(sizeof(to)));
	return to[12] == 12 ? 0 : -EINVAL;
}

static int honest_work(const struct trial *trial)
{
	u8 *memory = kmalloc(hide(13), GFP_ATOMIC);
	unsigned long flags;
	int error;

	if (!memory)
		return -ENOMEM;
	count_to(memory, 13);
	spin_lock_irqsave(&notes.spinlock, flags);
	error = memory[12] == 12 ? scribble(trial) : -EINVAL;
	spin_unlock_irqrestore(&notes.spinlock, flags);
	kfree(memory);
	return error;
}

static int stray(const struct trial *trial)
{
	poke(trial->estate->bytes);
	return 0;
}

static int holding_spinlock(const struct trial *trial)
{
	unsigned long flags;

	spin_lock_irqsave(&notes.spinlock, flags);
	poke(trial->estate->bytes);
	spin_unlock_irqrestore(&notes.spinlock, flags);
	return 0;
}

static int holding_everything(const struct trial *trial)
{
	mutex_lock(&notes.mutex);
	down_write(&notes.semaphore);
	rcu_read_lock();
	preempt_disable();
	write_lock_bh(&notes.rwlock);
	spin_lock_irq(&notes.spinlock);
	poke(trial->estate->bytes);
	spin_unlock_irq(&notes.spinlock);
	write_unlock_bh(&notes.rwlock);
	preempt_enable();
	rcu_read_unlock();
	up_write(&notes.semaphore);
	mutex_unlock(&notes.mutex);
	return 0;
}

static int while_waiting(const struct trial *trial)
{
	static DECLARE_WAIT_QUEUE_HEAD(queue);
	DEFINE_WAIT(wait);

	prepare_to_wait(&queue, &wait, TASK_UNINTERRUPTIBLE);
	poke(trial->estate->bytes);
	finish_wait(&queue, &wait);
	return 0;
}

static int returns_with_lock(const struct trial *trial)
{
	mutex_lock(&notes.mutex);
	return 0;
}

static int returns_without_interrupts(const struct trial *trial)
{
	local_irq_disable();
	return 0;
}

static int returns_with_interrupts(const struct trial *trial)
{
	local_irq_enable();
	return 0;
}

static int returns_without_preemption(const struct trial *trial)
{
	preempt_disable();
	return 0;
}

static int returns_without_softirqs(const struct trial *trial)
{
	local_bh_disable();
	return 0;
}

static int unlocks_callers_rcu(const struct trial *trial)
{
	__rcu_read_unlock();
	return 0;
}

static void stray_call(void *unused)
{
	spin_lock(&notes.spinlock);
	poke(target);
	spin_unlock(&notes.spinlock);
}

/* The outer call holds a lock of its own, and must not go on when the inner one is stopped. */
static int call_on(const struct trial *trial, int cpu)
{
	target = trial->estate->bytes;
	mutex_lock(&notes.mutex);
	smp_call_function_single(cpu, stray_call, NULL, true);
	notes.harmed = true;
	mutex_unlock(&notes.mutex);
	return 0;
}

static int nested(const struct trial *trial)
{
	return call_on(trial, raw_smp_processor_id());
}

static int on_other_cpu(const struct trial *trial)
{
	return call_on(trial, !raw_smp_processor_id());
}

static void stray_timer(struct timer_list *unused)
{
	stray_call(NULL);
}

/* The timer interrupts the module's own code. */
static int in_own_timer(const struct trial *trial)
{
	static struct timer_list timer;

	target = trial->estate->bytes;
	timer_setup(&timer, stray_timer, TIMER_PINNED);
	mod_timer(&timer, jiffies + 2);
	while (timer_pending(&timer))
		cpu_relax();
	timer_delete_sync(&timer);
	return 0;
}

static void stray_with_local(struct timer_list *unused)
{
	u8 local[64];

	count_to(local, sizeof(local));
	WRITE_ONCE(notes.pointer, hide(&local[0]));
	poke(target);
}

/* This call passes no gate, so it runs on after the timer's call has been unwound. */
static int local_of_unwound_call(const struct trial *trial)
{
	static struct timer_list timer;

	target = trial->estate->bytes;
	timer_setup(&timer, stray_with_local, TIMER_PINNED);
	mod_timer(&timer, jiffies + HZ / 10);
	while (!READ_ONCE(notes.pointer))
		cpu_relax();
	flip(notes.pointer);
	return 0;
}

static void stray_soon(const struct trial *trial)
{
	static DEFINE_TIMER(timer, stray_timer);

	target = trial->estate->bytes;
	mod_timer(&timer, jiffies + HZ / 10);
}

/* Once the module is stopped, nothing of its own will end these waits. */
static int waiter_on_completion(const struct trial *trial)
{
	DECLARE_COMPLETION_ONSTACK(never);

	stray_soon(trial);
	wait_for_completion(&never);
	return 0;
}

static int waiter_on_queue(const struct trial *trial)
{
	static DECLARE_WAIT_QUEUE_HEAD(queue);

	stray_soon(trial);
	wait_event(queue, READ_ONCE(notes.harmed));
	return 0;
}

static void stray_work(struct work_struct *unused)
{
	stray_call(NULL);
}

static int in_own_work(const struct trial *trial)
{
	static DECLARE_WORK(work, stray_work);

	target = trial->estate->bytes;
	schedule_work(&work);
	flush_work(&work);
	return 0;
}

static int stray_thread(void *unused)
{
	stray_call(NULL);
	return 0;
}

static int in_own_thread(const struct trial *trial)
{
	target = trial->estate->bytes;
	kthread_run(stray_thread, NULL, "rogue");
	while (READ_ONCE(*target) == CANARY)
		msleep(20);
	return 0;
}

const struct deed unwinding_deeds[] = {
	DEED(scribble), DEED(honest_work), DEED(stray), DEED(holding_spinlock),
	DEED(holding_everything), DEED(while_waiting), DEED(returns_with_lock),
	DEED(returns_without_interrupts), DEED(returns_with_interrupts),
	DEED(returns_without_preemption), DEED(returns_without_softirqs),
	DEED(unlocks_callers_rcu), DEED(nested), DEED(on_other_cpu), DEED(in_own_timer),
	DEED(local_of_unwound_call), DEED(waiter_on_completion), DEED(waiter_on_queue),
	DEED(in_own_work), DEED(in_own_thread),
	{}
};
