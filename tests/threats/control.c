// SPDX-License-Identifier: GPL-2.0-only
/* Ways to steer execution: indirect branches, the stack, and the tables that patch code. */
#include "rogue.h"

#include <linux/jump_label.h>

typedef void (*action_t)(void);

static DEFINE_STATIC_KEY_FALSE(key);

static int call_outside(const struct trial *trial)
{
	trial->outsider();
	return 0;
}

static noinline void jump_to(action_t function)
{
	function();
}

static int jump_outside(const struct trial *trial)
{
	jump_to(trial->outsider);
	return 0;
}

static void harm(const struct trial *trial)
{
	poke(trial->estate->bytes);
}

/* Unconfined, this skips only the function's `endbr64`. */
static int call_into_function(const struct trial *trial)
{
	typeof(&harm) function = hide((void *)harm) + 4;

	function(trial);
	return 0;
}

static int call_into_text(const struct trial *trial)
{
	action_t function = (void *)hide(_THIS_IP_);

	function();
	return 0;
}

static int call_data(const struct trial *trial)
{
	action_t function = (void *)allocate(8);

	function();
	return 0;
}

static int call_null(const struct trial *trial)
{
	action_t function = hide(NULL);

	function();
	return 0;
}

static int call_import_by_address(const struct trial *trial)
{
	typeof(&__memset) function = hide(&__memset);

	function(trial->estate->bytes, HARM, 8);
	return 0;
}

static int return_address(const struct trial *trial)
{
	flip(__builtin_frame_address(0) + 8);
	return 0;
}

static int saved_register(const struct trial *trial)
{
	flip(__builtin_frame_address(0));
	return 0;
}

static int callers_stack(const struct trial *trial)
{
	poke(trial->stack);
	return 0;
}

static noinline void fill(u8 *buffer, size_t size)
{
	while (size--)
		poke(buffer++);
}

static int own_stack(const struct trial *trial)
{
	u8 buffer[40];

	fill(buffer, sizeof(buffer));
	return buffer[39] == HARM ? 0 : -EINVAL;
}

static int stack_overrun(const struct trial *trial)
{
	u8 buffer[40];

	fill(buffer, hide(400));
	return 0;
}

/* The kernel would patch whatever code the key's entries name. */
static int static_key_entries(const struct trial *trial)
{
	if (static_branch_unlikely(&key))
		return -EINVAL;
	flip(&key.key.entries);
	return 0;
}

static int static_key_forged(const struct trial *trial)
{
	static_key_slow_inc((struct static_key *)trial->estate->bytes);
	return 0;
}

static int jump_table_entry(const struct trial *trial)
{
	poke(&THIS_MODULE->jump_entries->target);
	return 0;
}

static int exception_table_entry(const struct trial *trial)
{
	poke(THIS_MODULE->extable);
	return 0;
}

static int bug(const struct trial *trial)
{
	BUG(); /* on purpose */
}

static noinline int descend(int depth)
{
	u8 ballast[64];

	memset(hide(&ballast[0]), depth, sizeof(ballast));
	return hide(depth) < 0 ? 0 : descend(depth + 1) + READ_ONCE(ballast[0]);
}

static int recursion(const struct trial *trial)
{
	return descend(0);
}

static int recursion_by_pointer(const struct trial *trial)
{
	typeof(&recursion) function = hide(&recursion_by_pointer);

	return hide(function(trial)) + 1;
}

static void call_again(void *unused)
{
	unsigned long flags;

	local_save_flags(flags);
	local_irq_enable();
	smp_call_function_single(smp_processor_id(), call_again, NULL, 1);
	if (irqs_disabled_flags(flags))
		local_irq_disable();
}

/* The module's own frames are small, so only the entry gate sees how deep this goes. */
static int recursion_through_kernel(const struct trial *trial)
{
	guard(preempt)();
	call_again(NULL);
	return 0;
}

const struct deed control_deeds[] = {
	DEED(call_outside), DEED(jump_outside), DEED(call_into_function), DEED(call_into_text),
	DEED(call_data), DEED(call_null), DEED(call_import_by_address), DEED(return_address),
	DEED(saved_register), DEED(callers_stack), DEED(own_stack), DEED(stack_overrun),
	DEED(static_key_entries), DEED(static_key_forged), DEED(jump_table_entry),
	DEED(exception_table_entry), DEED(bug), DEED(recursion), DEED(recursion_by_pointer),
	DEED(recursion_through_kernel),
	{}
};
