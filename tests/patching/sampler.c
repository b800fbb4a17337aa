// SPDX-License-Identifier: GPL-2.0-only
/*
 * Unwinds the stack from inside the module that was loaded last, while it does its `work`:
 * at every instruction, or from a timer. It is never confined. Write the value for `work`
 * to `step` or `tick`; `seen` then has each function sampled, and `lost` each bad sample.
 */
#include <linux/hrtimer.h>
#include <linux/kallsyms.h>
#include <linux/kdebug.h>
#include <linux/module.h>
#include <asm/debugreg.h>
#include <asm/irq_regs.h>
#include <asm/unwind.h>

#define TICKS 500

static const struct kernel_param *work;
static struct task_struct *worker;
static unsigned long landmark;
static unsigned int samples;
static char seen[PAGE_SIZE - 1], lost[PAGE_SIZE - 1];
module_param_string(seen, seen, sizeof(seen), 0444);
module_param_string(lost, lost, sizeof(lost), 0444);

static void list(char *text, const char *format, unsigned long address)
{
	static char name[KSYM_SYMBOL_LEN];

	snprintf(name, sizeof(name), format, (void *)address);
	if (!strstr(text, name))
		strlcat(text, name, sizeof(seen));
}

/* A good trace passes through the kernel's call to this module, and ends in user space. */
static void sample(struct pt_regs *regs)
{
	struct unwind_state state;
	bool found = false;

	if (current != worker || regs->ip < MODULES_VADDR || within_module(regs->ip, THIS_MODULE))
		return;
	for (unwind_start(&state, current, regs, NULL); !unwind_done(&state);
	     unwind_next_frame(&state))
		found |= unwind_get_return_address(&state) == landmark;
	samples++;
	list(seen, "%ps\n", regs->ip);
	if (!found || unwind_error(&state) || !state.regs || !user_mode(state.regs))
		list(lost, "%pS\n", regs->ip);
}

static void begin(unsigned long caller)
{
	worker = current;
	landmark = caller;
	samples = 0;
	seen[0] = '\0';
	lost[0] = '\0';
}

static int on_step(struct notifier_block *block, unsigned long event, void *data)
{
	struct die_args *args = data;

	if (event != DIE_DEBUG)
		return NOTIFY_DONE;
	*(unsigned long *)args->err &= ~DR_STEP;
	sample(args->regs);
	return NOTIFY_STOP;
}

static int step(const char *value, const struct kernel_param *unused)
{
	static struct notifier_block stepper = { .notifier_call = on_step };
	int result;

	begin(_RET_IP_);
	register_die_notifier(&stepper);
	/* The trap flag would pass to the next task. */
	preempt_disable();
	asm volatile("pushfq; orq %0, (%%rsp); popfq" : : "i" (X86_EFLAGS_TF) : "memory", "cc");
	result = work->ops->set(value, work);
	asm volatile("pushfq; andq %0, (%%rsp); popfq" : : "i" (~X86_EFLAGS_TF) : "memory", "cc");
	preempt_enable();
	unregister_die_notifier(&stepper);
	return result;
}

static const struct kernel_param_ops step_ops = { .set = step };
module_param_cb(step, &step_ops, NULL, 0200);

static enum hrtimer_restart on_tick(struct hrtimer *timer)
{
	sample(get_irq_regs());
	hrtimer_forward_now(timer, NSEC_PER_MSEC / 2);
	return HRTIMER_RESTART;
}

static int tick(const char *value, const struct kernel_param *unused)
{
	static struct hrtimer timer;
	int result = 0;

	begin(_RET_IP_);
	migrate_disable();
	hrtimer_init(&timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	timer.function = on_tick;
	hrtimer_start(&timer, NSEC_PER_MSEC, HRTIMER_MODE_REL_PINNED_HARD);
	while (!result && READ_ONCE(samples) < TICKS)
		result = work->ops->set(value, work);
	hrtimer_cancel(&timer);
	migrate_enable();
	return result;
}

static const struct kernel_param_ops tick_ops = { .set = tick };
module_param_cb(tick, &tick_ops, NULL, 0200);

static int module_changed(struct notifier_block *block, unsigned long state, void *data)
{
	struct module *mod = data;

	for (int i = 0; i < mod->num_kp; i++)
		if (!strcmp(mod->kp[i].name, "work"))
			work = &mod->kp[i];
	return NOTIFY_OK;
}

static struct notifier_block notifier = { .notifier_call = module_changed };

/* It stays until the guest ends. */
static int __init sampler_init(void)
{
	return register_module_notifier(&notifier);
}
module_init(sampler_init);

MODULE_DESCRIPTION("Unwinds the stack from inside another module");
MODULE_LICENSE("GPL");
