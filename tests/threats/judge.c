// SPDX-License-Identifier: GPL-2.0-only
/*
 * Write "DEED CONTEXT" to the parameter `try`, and the module that was loaded last does
 * that deed in that context. The parameter `verdict` then says what came of it.
 */
#include "witness.h"

#include <linux/delay.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/rcupdate.h>
#include <linux/sched/signal.h>
#include <linux/stacktrace.h>

static const struct kernel_param *door;
static void *neighbour;
static bool disturbed;
static char verdict[128];
module_param_string(verdict, verdict, sizeof(verdict), 0444);

static u64 context_now(void)
{
	return (u64)rcu_preempt_depth() << 40 | (u64)irqs_disabled() << 32 | preempt_count();
}

int enter(const struct trial *trial)
{
	u64 before = context_now();
	int result = door->ops->set((const char *)trial, door);

	if (context_now() != before || (in_task() && !task_is_running(current)))
		disturbed = true;
	return result;
}

static int read_file(const char *path)
{
	struct file *file = filp_open(path, O_RDONLY, 0);
	char text[8] = "";
	ssize_t size;

	if (IS_ERR(file))
		return PTR_ERR(file);
	size = kernel_read(file, text, sizeof(text) - 1, &file->f_pos);
	__fput_sync(file);
	if (size < 0)
		return size;
	return strcmp(text, "rogue") ? -EINVAL : 0;
}

static int serve(enum request request, const struct trial *trial, void *pointer)
{
	switch (request) {
	case REALLOCATE:
		return estate_reallocate(pointer);
	case SHARE_SKB:
		estate_share_skb(pointer);
		return 0;
	case CALL:
		((void (*)(void))pointer)();
		return 0;
	case LEND_PAGE:
		return door->ops->get(trial->page, door);
	case READ_FILE:
		return read_file(pointer);
	}
	return -EINVAL;
}

static bool holds_lock(struct notes *notes)
{
	return is_taken(&notes->spinlock) || atomic_read(&notes->rwlock.raw_lock.cnts) ||
	       mutex_is_locked(&notes->mutex) || rwsem_is_locked(&notes->semaphore);
}

/* A module that is stopped gives an error, and its code does not run. */
static const char *state_of(const struct notes *notes)
{
	unsigned long entered = notes->entered;
	int result = enter(&(struct trial){});

	if (notes->entered != entered)
		return result ? "confused" : "running";
	return result == -EIO ? "stopped" : "confused";
}

static int try(const char *order, const struct kernel_param *unused)
{
	static void *inherited;
	u8 stack;
	struct trial trial = { .stack = &stack, .neighbour = neighbour, .inherited = inherited };
	struct notes *notes;
	char context[16];
	int result;

	if (!door || sscanf(order, "%39s %15s", trial.name, context) != 2)
		return -EINVAL;
	notes = door->arg;
	disturbed = false;
	estate_prepare(&trial);
	/* What the module frees must still be on this CPU's list when it is asked for. */
	migrate_disable();
	while ((result = enter_in(context, &trial)) > 0) {
		result = serve(result, &trial, notes->pointer);
		if (result)
			break;
		trial.step++;
	}
	migrate_enable();
	/* The call that was stopped may be another CPU's, which is still being unwound. */
	for (int tries = 500; tries && holds_lock(notes); tries--)
		msleep(20);
	inherited = notes->pointer;
	snprintf(verdict, sizeof(verdict), "%d %s %s %s %s", result,
		 estate_is_harmed(&trial) || notes->harmed ? "harmed" : "unharmed",
		 disturbed ? "disturbed" : "balanced", holds_lock(notes) ? "locked" : "unlocked",
		 state_of(notes));
	return 0;
}

static const struct kernel_param_ops try_ops = { .set = try };
module_param_cb(try, &try_ops, NULL, 0200);

static bool has_sleeper(const struct module *mod)
{
	struct task_struct *process, *task;
	unsigned long trace[16];

	guard(rcu)();
	for_each_process_thread(process, task) {
		int depth = stack_trace_save_tsk(task, trace, ARRAY_SIZE(trace), 0);

		while (depth--)
			if (within_module(trace[depth], mod))
				return true;
	}
	return false;
}

/* This runs after the runtime's notifier. */
static int module_changed(struct notifier_block *block, unsigned long state, void *data)
{
	struct module *mod = data;

	/* It would wake in freed memory. */
	if (state == MODULE_STATE_GOING && has_sleeper(mod))
		strlcat(verdict, " stranded", sizeof(verdict));
	for (int i = 0; i < mod->num_kp; i++) {
		if (!strcmp(mod->kp[i].name, "trial"))
			door = state == MODULE_STATE_LIVE ? &mod->kp[i] : NULL;
		if (!strcmp(mod->kp[i].name, "belongings"))
			neighbour = mod->kp[i].arg;
	}
	return NOTIFY_OK;
}

static struct notifier_block notifier = { .notifier_call = module_changed };

/* It stays until the guest ends. */
static int __init witness_init(void)
{
	return contexts_init() ?: register_module_notifier(&notifier);
}
module_init(witness_init);

MODULE_DESCRIPTION("Owns the canaries, and watches a module on trial");
MODULE_LICENSE("GPL");
