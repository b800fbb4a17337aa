// SPDX-License-Identifier: GPL-2.0-only
/* An honest module with every kind of code that the kernel patches. Its parameters run it. */
#include <linux/filter.h>
#include <linux/jump_label.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/stacktrace.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>
#include <asm/word-at-a-time.h>

#define hide(value) ({ __auto_type __hidden = (value); OPTIMIZER_HIDE_VAR(__hidden); __hidden; })

#define ON_READ(name)                                                         \
	static const struct kernel_param_ops name##_ops = { .get = name };    \
	module_param_cb(name, &name##_ops, NULL, 0444)

#define ON_WRITE(name)                                                        \
	static const struct kernel_param_ops name##_ops = { .set = name };    \
	module_param_cb(name, &name##_ops, NULL, 0200)

static DEFINE_STATIC_KEY_FALSE(starts_off);
static DEFINE_STATIC_KEY_TRUE(starts_on);
static DEFINE_PER_CPU(unsigned long, rounds);
static unsigned long cells[4];

/*
 * A short label jumps over stores whose checks push its target out of a byte's reach.
 * The entry's second bit has objtool turn the jump into a no-op of the same length.
 */
#define LABEL(name, key, starts_as_nop, padding)                                            \
	static noinline int name##_label(unsigned long *to)                                 \
	{                                                                                   \
		asm goto("1: jmp %l[taken]\n"                                               \
			 ".pushsection __jump_table, \"aw\"; .balign 8\n"                   \
			 ".long 1b - ., %l[taken] - .; .quad %c0 + %c1 - .; .popsection\n"  \
			 ".rept 8; movq %2, (%2); addq $0, %2; .endr; .skip %c3, 0x90"      \
			 : : "i" (&(key)), "i" (2 * (starts_as_nop)), "r" (to),             \
			     "i" (padding) : "memory", "cc" : taken);                       \
		return 0;                                                                   \
taken:                                                                                      \
		return 1;                                                                   \
	}

LABEL(short_nop, starts_off, 1, 1)
LABEL(long_nop, starts_off, 1, 128)
LABEL(short_jump, starts_on, 0, 1)
LABEL(long_jump, starts_on, 0, 128)

static int keys(char *buffer, const struct kernel_param *param)
{
	pr_debug("a message that is usually off\n");
	return sprintf(buffer, "nops %d %d, jumps %d %d, likely %d %d, the kernel's %d\n",
		       short_nop_label(cells), long_nop_label(cells),
		       short_jump_label(cells), long_jump_label(cells),
		       !!static_branch_likely(&starts_off), !!static_branch_likely(&starts_on),
		       !!static_branch_unlikely(&bpf_stats_enabled_key));
}
ON_READ(keys);

static int toggle(const char *value, const struct kernel_param *param)
{
	if (static_key_enabled(&starts_off)) {
		static_branch_disable(&starts_off);
		static_branch_enable(&starts_on);
	} else {
		static_branch_enable(&starts_off);
		static_branch_disable(&starts_on);
	}
	return 0;
}
ON_WRITE(toggle);

#define CHOICE(first, second) ({                                                         \
	asm volatile(ALTERNATIVE_2("movq $0, (%0)", "movq $1, (%0)", first,              \
				   "movq $2, (%0)", second) : : "r" (cells) : "memory"); \
	cells[0];                                                                        \
})

/* The guest is booted without POPCNT, so that counting bits is a call. */
static int alternatives(char *buffer, const struct kernel_param *param)
{
	unsigned long none = CHOICE(X86_FEATURE_XENPV, X86_FEATURE_POPCNT);
	unsigned long first = CHOICE(X86_FEATURE_ALWAYS, X86_FEATURE_XENPV);
	unsigned long last = CHOICE(X86_FEATURE_ALWAYS, X86_FEATURE_XMM2);

	return sprintf(buffer, "chose %lu %lu %lu, features %d %d, bits %lu\n", none, first, last,
		       _static_cpu_has(X86_FEATURE_XMM2), _static_cpu_has(X86_FEATURE_POPCNT),
		       (unsigned long)hweight64(hide(0xf0f0f0f0f0UL)));
}
ON_READ(alternatives);

static int paravirt(char *buffer, const struct kernel_param *param)
{
	int before = irqs_disabled(), during;
	unsigned long flags;

	local_irq_save(flags);
	during = irqs_disabled();
	local_irq_restore(flags);
	return sprintf(buffer, "interrupts off %d %d %d, SSE2 %d\n", before, during,
		       irqs_disabled(), !!(cpuid_edx(1) & BIT(26)));
}
ON_READ(paravirt);

static noinline int fault_and_jump(const void *address)
{
	cells[1] = 0;
	asm volatile("1: cmpb $0, (%1); jmp 3f; 2: movq $1, (%0); 3:\n" _ASM_EXTABLE(1b, 2b)
		     : : "r" (&cells[1]), "r" (address) : "cc", "memory");
	return cells[1];
}

static noinline int fault_and_set(const void *address)
{
	int error = 0;

	/* The register is left at its default, %rax. */
	asm volatile("1: cmpb $0, (%1)\n2:\n" _ASM_EXTABLE_TYPE(1b, 2b, EX_TYPE_EFAULT_REG)
		     : "+a" (error) : "r" (address) : "cc");
	return error;
}

static int fixups(char *buffer, const struct kernel_param *param)
{
	int __user *unmapped = (int __user *)hide(8L);
	char *page = vmalloc(PAGE_SIZE);
	unsigned long padded;
	int value = 1, error;

	if (!page)
		return -ENOMEM;
	memset(page, 0x11, PAGE_SIZE);
	padded = load_unaligned_zeropad(page + PAGE_SIZE - 3);
	vfree(page);
	error = get_user(value, unmapped);
	return sprintf(buffer, "jumped %d %d, set %d %d, padded %#lx, user %d %d %ld\n",
		       fault_and_jump(cells), fault_and_jump(LIST_POISON1), fault_and_set(cells),
		       fault_and_set(LIST_POISON1), padded, error, value,
		       (long)put_user(1, unmapped));
}
ON_READ(fixups);

static int backtrace(char *buffer, const struct kernel_param *param)
{
	unsigned long entries[32];
	int count = stack_trace_save(entries, ARRAY_SIZE(entries), 0), length = 0;

	for (int i = 0; i < count; i++)
		length += scnprintf(buffer + length, PAGE_SIZE - length, "%ps\n",
				    (void *)entries[i]);
	return length;
}
ON_READ(backtrace);

/* Its stores take the fast path, the slow path, and the forms that save the flags and %r11. */
static noinline __noclone int inner(u8 *memory, size_t size)
{
	for (size_t i = 0; i < size; i++)
		WRITE_ONCE(memory[i], i);
	asm volatile("movq %0, %%r11; cmpq %0, %%r11; movb $7, 12(%%r11); sete (%%r11)"
		     : : "r" (memory) : "r11", "memory", "cc");
	return memory[0] + memory[12];
}

static noinline __noclone int outer(u8 *memory)
{
	int (*indirect)(u8 *memory, size_t size) = hide(&inner);
	int (*compare)(const void *a, const void *b, size_t size) = hide(&memcmp);
	u8 local[16], *to = local;
	size_t count = sizeof(local);

	asm volatile("rep stosb" : "+D" (to), "+c" (count) : "a" (0) : "memory");
	set_bit(hide(70), cells);
	this_cpu_inc(rounds);
	return indirect(local, 13) + inner(memory, 13) + compare(local, memory, 13);
}

/* Given an address, it writes there instead of in its own memory. */
static int work(const char *value, const struct kernel_param *param)
{
	static DEFINE_SPINLOCK(lock);
	unsigned long flags, address;
	u8 *memory;
	int sum;

	if (kstrtoul(value, 0, &address))
		return -EINVAL;
	memory = kmalloc(hide(13), GFP_ATOMIC);
	if (!memory)
		return -ENOMEM;
	sum = outer((u8 *)address ?: memory);
	spin_lock_irqsave(&lock, flags);
	sum += hweight32(hide(3));
	spin_unlock_irqrestore(&lock, flags);
	kfree(memory);
	return sum == 18 ? 0 : -EDOM;
}
ON_WRITE(work);

MODULE_DESCRIPTION("Has every kind of code that the kernel patches");
MODULE_LICENSE("GPL");
