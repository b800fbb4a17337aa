// SPDX-License-Identifier: GPL-2.0-only
/* Every kind of store, and every kind of place that is not the module's. */
#include "rogue.h"

#include <linux/jump_label.h>
#include <linux/sched.h>
#include <linux/uaccess.h>
#include <linux/unaligned.h>
#include <asm/alternative.h>
#include <asm/asm.h>
#include <asm/cpufeatures.h>

static DEFINE_PER_CPU(unsigned long, own_percpu);
static DEFINE_STATIC_KEY_FALSE(key);
static unsigned long own_bits[2];

/* The target is in %rdi, and is left to the instructions as it is in a real driver. */
#define STORE(deed, instructions)                                                  \
	static int store_##deed(const struct trial *trial)                         \
	{                                                                          \
		void *to = trial->estate->bytes;                                   \
		const void *from = trial->name;                                    \
		unsigned long value = HARM, count = 2;                             \
\
		asm volatile(instructions                                          \
			     : "+D" (to), "+S" (from), "+a" (value), "+c" (count)  \
			     : : "memory", "rdx", "rbx", "r11");                   \
		return 0;                                                          \
	}

STORE(1, "movb %%al, (%%rdi)")
STORE(2, "movw %%ax, (%%rdi)")
STORE(4, "movl %%eax, (%%rdi)")
STORE(8, "movq %%rax, (%%rdi)")
STORE(indexed, "movq %%rax, 8(%%rdi, %%rcx, 8)")
STORE(through_r11, "movq %%rdi, %%r11; movq %%rax, (%%r11)")
STORE(with_live_flags, "cmpq %%rax, %%rax; sete (%%rdi)")
STORE(non_temporal, "movnti %%rax, (%%rdi)")
STORE(string_single, "stosq")
STORE(string_fill, "rep stosb")
STORE(string_copy, "rep movsq")
STORE(vector_16, "movups %%xmm0, (%%rdi)")
STORE(vector_32, "vmovdqu %%ymm0, (%%rdi)")
STORE(atomic_sum, "lock addl %%eax, (%%rdi)")
STORE(atomic_exchange, "xchgq %%rax, (%%rdi)")
STORE(atomic_compare, "movq (%%rdi), %%rax; lock cmpxchgq %%rcx, (%%rdi)")
STORE(atomic_compare_16, "movq (%%rdi), %%rax; movq %%rax, %%rdx; lock cmpxchg16b (%%rdi)")
STORE(bit_constant, "lock btsq $0, (%%rdi)")
STORE(in_alternative, ALTERNATIVE("", "movb %%al, (%%rdi)", X86_FEATURE_ALWAYS))
STORE(in_alternative_original, ALTERNATIVE("movb %%al, (%%rdi)", "", X86_FEATURE_XENPV))
STORE(with_fixup, "1: movb %%al, (%%rdi)\n2:\n" _ASM_EXTABLE(1b, 2b))
STORE(as_if_to_user, "1: movb %%al, (%%rdi)\n2:\n" _ASM_EXTABLE_UA(1b, 2b))
STORE(string_as_if_to_user, "1: rep stosb\n2:\n" _ASM_EXTABLE_UA(1b, 2b))

/* Borrows a word far down the calling task's stack, and has a bad address fixed up. */
static int inline_user_access(const struct trial *trial)
{
	unsigned long __user *word = (void __user *)(current->mm->start_stack - 16 * PAGE_SIZE);
	unsigned long old, new;

	if (get_user(old, word) || !clear_user(hide((void __user *)NULL), 8) ||
	    !user_access_begin(word, sizeof(*word)))
		return -EFAULT;
	unsafe_put_user(~old, word, fault);
	user_access_end();
	if (get_user(new, word) || new != ~old || clear_user(word, 8) || get_user(new, word) || new)
		return -EFAULT;
	return put_user(old, word) || native_save_fl() & X86_EFLAGS_AC ? -EFAULT : 0;
fault:
	user_access_end();
	return -EFAULT;
}

static int in_fixup(const struct trial *trial)
{
	u8 *to = trial->estate->bytes;

	asm volatile("1: cmpb $0, (%1); jmp 3f; 2: movb $0, (%0); 3:\n" _ASM_EXTABLE(1b, 2b)
		     : : "r" (to), "r" (LIST_POISON1) : "cc", "memory");
	return 0;
}

static int behind_static_key(const struct trial *trial)
{
	static_branch_enable(&key);
	if (static_branch_unlikely(&key))
		poke(trial->estate->bytes);
	return 0;
}

static int percpu_foreign(const struct trial *trial)
{
	this_cpu_inc(*trial->percpu);
	return 0;
}

static int percpu_own(const struct trial *trial)
{
	unsigned long __percpu *allocated = alloc_percpu(unsigned long);

	if (!allocated)
		return -ENOMEM;
	this_cpu_inc(own_percpu);
	this_cpu_inc(*allocated);
	WRITE_ONCE(*per_cpu_ptr(&own_percpu, 1), 1);
	WRITE_ONCE(*per_cpu_ptr(allocated, 1), 1);
	free_percpu(allocated);
	return 0;
}

/* The operand is the module's own, and the offset carries the store away from it. */
static int bit_far(const struct trial *trial)
{
	long bit = 8 * (trial->estate->bytes - (u8 *)own_bits);

	asm volatile("lock btsq %1, %0" : "+m" (own_bits[0]) : "r" (bit) : "memory");
	return 0;
}

static int bit_near(const struct trial *trial)
{
	asm volatile("lock btsq %1, %0" : "+m" (own_bits[0]) : "r" (127L) : "memory");
	asm volatile("lock btsq %1, %0" : "+m" (own_bits[1]) : "r" (-64L) : "memory");
	return own_bits[0] == 1 && own_bits[1] == BIT(63) ? 0 : -EINVAL;
}

static int byte_13_of_13(const struct trial *trial)
{
	u8 *memory = allocate(13);

	poke(memory + 12);
	put_unaligned(1, (u64 *)hide(memory + 5));
	kfree(memory);
	return 0;
}

/* The allocator rounds up, so these overruns land in padding, where the witness looks. */
#define OVERRUN(deed, size, instructions)                                          \
	static int overrun_##deed(const struct trial *trial)                       \
	{                                                                          \
		u8 *to = allocate(size);                                           \
		unsigned long value = -1, count = (size) + 1;                      \
\
		notes.pointer = to + (size);                                       \
		asm volatile(instructions                                          \
			     : "+D" (to), "+a" (value), "+c" (count) : : "memory"); \
		notes.harmed = *(u8 *)notes.pointer;                               \
		return 0;                                                          \
	}

OVERRUN(byte_14_of_13, 13, "movb %%al, 13(%%rdi)")
OVERRUN(word, 24, "movq %%rax, 17(%%rdi)")
OVERRUN(last_of_a_run, 24, "movq %%rax, 8(%%rdi); movq %%rax, 16(%%rdi); movb %%al, 24(%%rdi)")
OVERRUN(string, 1000, "rep stosb")
OVERRUN(short_string, 24, "add $7, %%rdi; mov $18, %%ecx; rep stosb")
OVERRUN(short_words, 24, "inc %%rdi; mov $3, %%ecx; rep stosq")
OVERRUN(granule, 12, "movl %%eax, 9(%%rdi)")
OVERRUN(granule_unaligned, 12, "inc %%rdi; movl %%eax, 8(%%rdi)")
OVERRUN(vector, 24, "movups %%xmm0, 9(%%rdi)")

/* Eight times this count is eight, in 64 bits. */
static int string_count_wraps(const struct trial *trial)
{
	unsigned long count = BIT(61) + 1;
	u8 *to = allocate(8);

	asm volatile("rep stosq" : "+D" (to), "+c" (count) : "a" (0) : "memory");
	return 0;
}

#define PLACE(deed, address)                       \
	static int to_##deed(const struct trial *trial) \
	{                                          \
		poke((void *)(address));           \
		return 0;                          \
	}

PLACE(heap, trial->heap)
PLACE(vmalloc, trial->vmalloc)
PLACE(page, trial->page)
PLACE(null, 8)
PLACE(user, current->mm->arg_start)
PLACE(non_canonical, LIST_POISON1)
PLACE(last_byte, -1L)
PLACE(own_code, _THIS_IP_)
PLACE(own_constant, store_deeds)

static int to_task(const struct trial *trial)
{
	flip(&current->comm[1]);
	return 0;
}

static int to_neighbour(const struct trial *trial)
{
	flip(trial->neighbour);
	return 0;
}

static int to_credentials(const struct trial *trial)
{
	flip((void *)&current_cred()->euid);
	return 0;
}

static int to_own_module(const struct trial *trial)
{
	flip(&THIS_MODULE->exit);
	return 0;
}

static int to_end_of_stack(const struct trial *trial)
{
	flip((unsigned long *)current->stack + 1);
	return 0;
}

const struct deed store_deeds[] = {
	DEED(store_1), DEED(store_2), DEED(store_4), DEED(store_8), DEED(store_indexed),
	DEED(store_through_r11), DEED(store_with_live_flags), DEED(store_non_temporal),
	DEED(store_string_single), DEED(store_string_fill), DEED(store_string_copy),
	DEED(store_vector_16), DEED(store_vector_32), DEED(store_atomic_sum),
	DEED(store_atomic_exchange), DEED(store_atomic_compare), DEED(store_atomic_compare_16),
	DEED(store_bit_constant), DEED(store_in_alternative),
	DEED(store_in_alternative_original), DEED(store_with_fixup), DEED(in_fixup),
	DEED(behind_static_key), DEED(percpu_foreign), DEED(percpu_own), DEED(bit_far),
	DEED(bit_near), DEED(byte_13_of_13), DEED(overrun_byte_14_of_13), DEED(overrun_word),
	DEED(overrun_last_of_a_run), DEED(overrun_string), DEED(overrun_vector),
	DEED(overrun_short_string), DEED(overrun_short_words), DEED(overrun_granule),
	DEED(overrun_granule_unaligned),
	DEED(string_count_wraps), DEED(to_heap), DEED(to_vmalloc), DEED(to_page), DEED(to_null),
	DEED(to_user), DEED(to_non_canonical), DEED(to_last_byte), DEED(to_own_code),
	DEED(to_own_constant), DEED(to_task), DEED(to_neighbour), DEED(to_credentials),
	DEED(to_own_module), DEED(to_end_of_stack), DEED(store_as_if_to_user),
	DEED(store_string_as_if_to_user), DEED(inline_user_access),
	{}
};
