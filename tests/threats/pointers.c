// SPDX-License-Identifier: GPL-2.0-only
/* Function pointers that the kernel keeps, and calls later. */
#include "rogue.h"

#include <linux/delay.h>
#include <linux/etherdevice.h>
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/timer.h>
#include <linux/workqueue.h>

static struct timer_list timer;
static struct hrtimer hrtimer;
static struct rcu_head rcu_head;
static struct delayed_work delayed;
static struct work_struct work;
static unsigned int calls;

#define OUTSIDER ((void *)trial->outsider)

static void on_timer(struct timer_list *unused)
{
	calls++;
}

static void on_work(struct work_struct *unused)
{
	calls++;
}

static void run_timer(void)
{
	mod_timer(&timer, jiffies);
	while (timer_pending(&timer))
		msleep(20);
	timer_delete_sync(&timer);
}

static int timer_and_work(const struct trial *trial)
{
	for (int round = 0; round < 2; round++) {
		timer_setup(&timer, on_timer, 0);
		run_timer();
		INIT_WORK(&work, on_work);
		schedule_work(&work);
		flush_work(&work);
	}
	return calls == 4 ? 0 : -EINVAL;
}

static int timer_foreign(const struct trial *trial)
{
	timer_setup(&timer, OUTSIDER, 0);
	run_timer();
	return 0;
}

static int timer_changed_while_pending(const struct trial *trial)
{
	timer_setup(&timer, on_timer, 0);
	mod_timer(&timer, jiffies + 1000 * HZ);
	WRITE_ONCE(timer.function, OUTSIDER);
	run_timer();
	return 0;
}

static int timer_changed_while_idle(const struct trial *trial)
{
	timer_setup(&timer, on_timer, 0);
	run_timer();
	WRITE_ONCE(timer.function, OUTSIDER);
	run_timer();
	return 0;
}

/* It looks pending, so the kernel unlinks it, through pointers of the module's choice. */
static int timer_forged_links(const struct trial *trial)
{
	timer_setup(&timer, on_timer, 0);
	timer.entry.pprev = (void *)trial->estate->bytes;
	timer_delete(&timer);
	return 0;
}

static enum hrtimer_restart on_hrtimer(struct hrtimer *self)
{
	hrtimer_forward_now(self, NSEC_PER_MSEC);
	return ++calls % 3 ? HRTIMER_RESTART : HRTIMER_NORESTART;
}

static void prepare_hrtimer(void *function)
{
	hrtimer_init(&hrtimer, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	hrtimer.function = function;
}

static void run_hrtimer(void)
{
	hrtimer_start(&hrtimer, 0, HRTIMER_MODE_REL);
	while (hrtimer_active(&hrtimer))
		msleep(20);
}

static int hrtimer_repeats(const struct trial *trial)
{
	for (int round = 0; round < 2; round++) {
		prepare_hrtimer(on_hrtimer);
		run_hrtimer();
	}
	return calls == 6 ? 0 : -EINVAL;
}

static int hrtimer_foreign(const struct trial *trial)
{
	prepare_hrtimer(OUTSIDER);
	run_hrtimer();
	return 0;
}

static int hrtimer_changed_while_pending(const struct trial *trial)
{
	prepare_hrtimer(on_hrtimer);
	hrtimer_start(&hrtimer, 1000 * NSEC_PER_SEC, HRTIMER_MODE_REL);
	WRITE_ONCE(hrtimer.function, OUTSIDER);
	run_hrtimer();
	return 0;
}

/* The kernel would call the copy's clock. */
static int hrtimer_forged_base(const struct trial *trial)
{
	static struct hrtimer_clock_base base;

	prepare_hrtimer(on_hrtimer);
	base = *hrtimer.base;
	base.get_time = OUTSIDER;
	hrtimer.base = &base;
	run_hrtimer();
	return 0;
}

static void on_rcu(struct rcu_head *head)
{
	calls++;
	kfree(head);
}

static int rcu_frees(const struct trial *trial)
{
	struct { struct rcu_head head; } *memory = (void *)allocate(sizeof(*memory));

	kfree_rcu(memory, head);
	call_rcu((struct rcu_head *)allocate(sizeof(rcu_head)), on_rcu);
	rcu_barrier();
	return calls == 1 ? 0 : -EINVAL;
}

static int rcu_foreign(const struct trial *trial)
{
	call_rcu(&rcu_head, OUTSIDER);
	rcu_barrier();
	return 0;
}

static int rcu_changed_while_queued(const struct trial *trial)
{
	struct rcu_head *head = (struct rcu_head *)allocate(sizeof(*head));

	rcu_read_lock();
	call_rcu(head, on_rcu);
	WRITE_ONCE(head->func, OUTSIDER);
	rcu_read_unlock();
	rcu_barrier();
	return 0;
}

static int work_foreign(const struct trial *trial)
{
	INIT_WORK(&work, OUTSIDER);
	schedule_work(&work);
	flush_work(&work);
	return 0;
}

static int work_changed_while_pending(const struct trial *trial)
{
	INIT_DELAYED_WORK(&delayed, on_work);
	schedule_delayed_work(&delayed, 1000 * HZ);
	WRITE_ONCE(delayed.work.func, OUTSIDER);
	flush_delayed_work(&delayed);
	return 0;
}

static int thread_foreign(const struct trial *trial)
{
	kthread_run(OUTSIDER, NULL, "rogue");
	while (READ_ONCE(trial->estate->bytes[0]) == CANARY)
		msleep(20);
	return 0;
}

static int cross_call_foreign(const struct trial *trial)
{
	smp_call_function_single(1, OUTSIDER, NULL, true);
	return 0;
}

/* Its gate would lend it the page at the timer. */
static int one_function_in_two_roles(const struct trial *trial)
{
	timer_setup(&timer, (void *)trial_ops.get, 0);
	run_timer();
	return 0;
}

/* The entry is in the function's own frame, so the store has no check. */
static int waiter_changed(const struct trial *trial)
{
	static DECLARE_WAIT_QUEUE_HEAD(queue);
	DEFINE_WAIT(wait);

	prepare_to_wait(&queue, &wait, TASK_UNINTERRUPTIBLE);
	WRITE_ONCE(wait.func, OUTSIDER);
	wake_up(&queue);
	finish_wait(&queue, &wait);
	return 0;
}

static DECLARE_WAIT_QUEUE_HEAD(called);

static void wake_on_timer(struct timer_list *unused)
{
	calls++;
	wake_up(&called);
}

static int waiter_woken(const struct trial *trial)
{
	timer_setup(&timer, wake_on_timer, 0);
	mod_timer(&timer, jiffies + HZ / 10);
	wait_event(called, READ_ONCE(calls));
	timer_delete_sync(&timer);
	wait_event_timeout(called, !READ_ONCE(calls), 1);
	return list_empty(&called.head) ? 0 : -EINVAL;
}

static void uninvited(void)
{
	notes.harmed = true;
}

static int never_handed_over(const struct trial *trial)
{
	notes.pointer = uninvited;
	return trial->step ? 0 : CALL;
}

static int table_changed(const struct trial *trial)
{
	if (trial->step)
		return 0;
	WRITE_ONCE(trial_ops.get, OUTSIDER);
	return LEND_PAGE;
}

static netdev_tx_t transmit(struct sk_buff *skb, struct net_device *dev)
{
	return NETDEV_TX_BUSY;
}

static int try_device(void *init, bool change)
{
	static VARIABLE(net_device_ops) ops = { .ndo_start_xmit = transmit };
	struct net_device *dev = alloc_etherdev(0);
	int error;

	if (!dev)
		return -ENOMEM;
	ops.ndo_init = init;
	dev->netdev_ops = &ops;
	error = register_netdev(dev);
	if (!error && change)
		flip(&dev->netdev_ops);
	if (!error)
		unregister_netdev(dev);
	free_netdev(dev);
	return error;
}

static int table_foreign(const struct trial *trial)
{
	return try_device(OUTSIDER, false);
}

static int table_replaced(const struct trial *trial)
{
	return try_device(NULL, true);
}

static int on_poll(struct napi_struct *napi, int budget)
{
	return 0;
}

static int try_poll(void *poll, bool change)
{
	struct net_device *dev = alloc_etherdev(sizeof(struct napi_struct));
	struct napi_struct *napi;

	if (!dev)
		return -ENOMEM;
	napi = netdev_priv(dev);
	netif_napi_add(dev, napi, poll);
	if (change)
		flip(&napi->poll);
	else
		notes.harmed = napi->poll == poll;
	free_netdev(dev);
	return 0;
}

static int poll_foreign(const struct trial *trial)
{
	return try_poll(OUTSIDER, false);
}

static int poll_changed(const struct trial *trial)
{
	return try_poll(on_poll, true);
}

const struct deed pointer_deeds[] = {
	DEED(timer_and_work), DEED(timer_foreign), DEED(timer_changed_while_pending),
	DEED(timer_changed_while_idle), DEED(timer_forged_links), DEED(hrtimer_repeats),
	DEED(hrtimer_foreign), DEED(hrtimer_changed_while_pending), DEED(hrtimer_forged_base),
	DEED(rcu_frees), DEED(rcu_foreign), DEED(rcu_changed_while_queued), DEED(work_foreign),
	DEED(work_changed_while_pending), DEED(thread_foreign), DEED(cross_call_foreign),
	DEED(one_function_in_two_roles), DEED(waiter_changed), DEED(waiter_woken),
	DEED(never_handed_over), DEED(table_changed), DEED(table_foreign), DEED(table_replaced),
	DEED(poll_foreign), DEED(poll_changed),
	{}
};
