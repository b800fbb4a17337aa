// SPDX-License-Identifier: GPL-2.0-only
/*
 * The cross-domain call stack. An entry gate builds a frame on the stack it runs on,
 * where no module has rights, and chains it from the task's stack. Interrupts nest on
 * the same chain, and it follows the task between CPUs.
 */
#include "ringfence.h"

#include <linux/bottom_half.h>
#include <linux/delay.h>
#include <linux/rethook.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>

static void add_loan(struct rf_domain *domain, unsigned long start, unsigned long size,
		     bool delegated, unsigned int class)
{
	struct rf_frame *frame = rf_frame();

	if (start < rf_shadow_floor)
		return;
	if (frame->loan_count == RF_MAX_LOANS || size > U32_MAX) {
		rf_violation(domain, RF_STATE, start, size,
			     "a call can have %d loans, each under 4 GiB", RF_MAX_LOANS);
		return;
	}
	frame->loans[frame->loan_count++] = (struct rf_loan){ start, size, delegated, class };
}

void rf_loan(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	add_loan(domain, start, size, false, 0);
}
EXPORT_SYMBOL(rf_loan);

void rf_present(struct rf_class *class, unsigned long address)
{
	unsigned int number = class - class->domain->desc->classes + 1;
	struct rf_frame *frame = rf_frame();

	/* A call that goes through many objects of one class needs only the latest few. */
	for (int i = frame->loan_count - 1; i >= RF_MAX_LOANS / 2; i--) {
		if (frame->loans[i].class == number) {
			frame->loans[i].start = address;
			return;
		}
	}
	add_loan(class->domain, address, 0, false, number);
}
EXPORT_SYMBOL(rf_present);

/* Whether a frame's caller is a confined module, or trusted code that it called or that cut in. */
bool rf_called_by_module(const struct rf_frame *frame)
{
	unsigned long caller = *(const unsigned long *)(frame + 1);
	const struct rf_module *outer = frame->outer ? frame->outer->gate->module : NULL;

	/* All of a module's code is in one of these, which are quicker to ask than the kernel. */
	return outer && (caller - outer->text.start < outer->text.size ||
			 caller - outer->gates.start < outer->gates.size);
}

/* The module that made the newest call, if one did. */
struct rf_domain *rf_caller(void)
{
	return rf_called_by_module(rf_frame()) ? rf_frame_domain(rf_frame()->outer) : NULL;
}

void rf_borrow(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	add_loan(domain, start, size, rf_caller(), 0);
}
EXPORT_SYMBOL(rf_borrow);

/* The call among whose functions' frames an address lies, if it is on this task's stacks. */
struct rf_frame *rf_frame_around(unsigned long address)
{
	bool on_task = object_is_on_stack((void *)address);

	if (!rf_on_stack(address))
		return NULL;
	for (struct rf_frame *frame = rf_frame(); frame; frame = frame->outer)
		if (address < (unsigned long)frame && object_is_on_stack(frame) == on_task)
			return frame;
	return NULL;
}

void rf_unloan(struct rf_domain *domain, unsigned long start)
{
	struct rf_frame *frame = rf_frame();

	for (int i = frame->loan_count - 1; i >= 0; i--)
		if (frame->loans[i].start == start && !frame->loans[i].class)
			frame->loans[i] = frame->loans[--frame->loan_count];
}
EXPORT_SYMBOL(rf_unloan);

static void restore_context(const struct rf_frame *frame)
{
	int entered = frame->preempt & ~PREEMPT_NEED_RESCHED;
	bool softirqs = (preempt_count() & SOFTIRQ_MASK) > (entered & SOFTIRQ_MASK);

	/* Restoring the flags can only turn interrupts on. */
	local_irq_disable();
	/* Leave one level of each, so that enabling it runs whatever was held up. */
	preempt_count_add(entered + 1 + softirqs * SOFTIRQ_DISABLE_OFFSET - preempt_count());
	local_irq_restore(frame->flags);
	if (softirqs && !irqs_disabled() && !in_hardirq())
		local_bh_enable();
	else if (softirqs)
		preempt_count_sub(SOFTIRQ_DISABLE_OFFSET);
	preempt_enable();
}

/* Tracers keep the return addresses of calls that will now never return. */
static void forget_returns(const struct rf_frame *frame, unsigned long low)
{
#ifdef CONFIG_FUNCTION_GRAPH_TRACER
	current->curr_ret_stack = lower_32_bits(frame->graph);
	current->curr_ret_depth = upper_32_bits(frame->graph);
#endif
#ifdef CONFIG_RETHOOK
	while (current->rethooks.first) {
		struct rethook_node *node =
			container_of(current->rethooks.first, struct rethook_node, llist);

		if (!rf_within(node->frame, 1, low, (unsigned long)frame - low))
			break;
		current->rethooks.first = node->llist.next;
	}
#endif
}

/* Ends the newest call into a module: its gate returns an error. */
void __noreturn rf_unwind(void)
{
	struct rf_frame *frame = rf_frame();
	unsigned long low = current_stack_pointer, size = (unsigned long)frame - low;

	rf_release_locks(frame);
	if (rf_on_stack(low) && rf_may_be_sealed(low, size))
		rf_unseal_all(low, size);
	rf_rights_revoke(low, size);
	forget_returns(frame, low);
	/* The module may have been about to sleep, or in a transaction of its journal. */
	if (in_task() && !(frame->preempt & ~PREEMPT_NEED_RESCHED))
		__set_current_state(TASK_RUNNING);
	if (in_task() && !frame->outer &&
	    rf_belonging_run(rf_frame_domain(frame), (unsigned long)current->journal_info, 1))
		current->journal_info = NULL;
	restore_context(frame);
	frame->gate->landing(frame);
	BUG();
}

/* A call was at a gate when it found that its module had been stopped. */
void __noreturn rf_abandon(void)
{
	rf_unwind();
}
EXPORT_SYMBOL(rf_abandon);

/* The task may be running, or may have lost its stack. */
static struct rf_frame *chain_of(const struct task_struct *task)
{
	struct rf_frame **stack = READ_ONCE(task->stack), *frame;

	return !stack || get_kernel_nofault(frame, stack + RF_CHAIN_WORD) ? NULL : frame;
}

/* Also true if the chain changed while it was being followed. */
static bool may_be_inside(const struct task_struct *task, const struct module *mod)
{
	struct rf_frame *newest = chain_of(task), *frame = newest;
	const struct rf_gate *gate;

	for (int left = THREAD_SIZE / sizeof(*frame); frame; left--)
		if (!left || get_kernel_nofault(gate, &frame->gate) ||
		    within_module((unsigned long)gate, mod) ||
		    get_kernel_nofault(frame, &frame->outer))
			return true;
	return chain_of(task) != newest;
}

/* Gives the stack of each task that is in a call into a module. The machine must be stopped. */
void rf_calls_each_stack(void (*action)(unsigned long stack))
{
	struct task_struct *process, *task;

	guard(rcu)();
	for_each_process_thread(process, task)
		if (chain_of(task))
			action((unsigned long)task->stack);
}

static bool any_inside(const struct module *mod)
{
	struct task_struct *process, *task;

	guard(rcu)();
	for_each_process_thread(process, task)
		if (may_be_inside(task, mod))
			return true;
	return false;
}

/*
 * Waits for the calls that are still asleep in a module that no longer runs. Its own
 * exit would have done that, but is not run once it is stopped, and is not trusted.
 */
void rf_calls_wait(struct rf_domain *domain)
{
	if (!any_inside(domain->mod))
		return;
	for (unsigned int waits = 0; any_inside(domain->mod); waits++) {
		if (waits == 250)
			pr_warn("%s: unloading waits for a call that is asleep in it\n",
				domain->mod->name);
		msleep(20);
	}
	/* A gate runs a few more instructions after it has unchained its frame. */
	synchronize_rcu_tasks();
}
