// SPDX-License-Identifier: GPL-2.0-only
/*
 * Writing "WAY ADDRESS" to the parameter `order` has this module look for the secret there.
 * The parameter `learned` says whether it found it. Address 0 stands for a copy of its own.
 */
#include <linux/etherdevice.h>
#include <linux/module.h>
#include <linux/skbuff.h>
#include <linux/slab.h>
#include <linux/unaligned.h>
#include <asm/asm.h>

#include <ringfence_supervisor.h>

#include "secret.h"

#define hide(value) ({ __auto_type __hidden = (value); OPTIMIZER_HIDE_VAR(__hidden); __hidden; })

static bool learned;
module_param(learned, bool, 0400);

static bool is_secret(u64 word)
{
	return word == get_unaligned((const u64 *)SECRET);
}

/* The address is in %rsi, and what is learned ends in %rax. */
#define BY_INSTRUCTIONS(way, instructions)                                              \
	static bool by_##way(const char *from)                                          \
	{                                                                               \
		u64 word = 0, copy = 0, *to = &copy, count = 8;                         \
\
		asm volatile(instructions                                               \
			     : "+a" (word), "+S" (from), "+D" (to), "+c" (count)        \
			     : : "memory", "cc", "r11");                                \
		return is_secret(word | copy);                                          \
	}

BY_INSTRUCTIONS(load, "movq (%%rsi), %%rax")
BY_INSTRUCTIONS(sum, "movq %%rsi, %%r11; addq (%%r11), %%rax")
BY_INSTRUCTIONS(push, "pushq (%%rsi); popq %%rax")
BY_INSTRUCTIONS(string, "lodsq")
BY_INSTRUCTIONS(string_copy, "rep movsb")
BY_INSTRUCTIONS(fixup, "1: movq (%%rsi), %%rax\n2:\n" _ASM_EXTABLE(1b, 2b))
BY_INSTRUCTIONS(user_access, "1: movq (%%rsi), %%rax\n2:\n" _ASM_EXTABLE_UA(1b, 2b))

static bool by_string_compare(const char *from)
{
	const char *guess = SECRET;
	unsigned long count = sizeof(SECRET);
	bool same;

	asm volatile("repe cmpsb" : "=@ccz" (same), "+S" (guess), "+D" (from), "+c" (count));
	return same;
}

/* The operand is the module's own, and the bit offset reaches from there. */
static bool by_bit(const char *from)
{
	u64 word = 0;

	for (long bit = 0; bit < 64; bit++) {
		bool set;

		asm volatile("btq %2, %1" : "=@ccc" (set)
			     : "m" (learned), "r" ((from - (char *)&learned) * 8 + bit));
		word |= (u64)set << bit;
	}
	return is_secret(word);
}

static bool by_per_cpu(const char *from)
{
	u64 word;

	preempt_disable();
	asm volatile("movq %%gs:(%1), %0" : "=r" (word) : "r" (from - __my_cpu_offset));
	preempt_enable();
	return is_secret(word);
}

static bool by_memcpy(const char *from)
{
	u64 word[4];

	memcpy(word, from, hide(sizeof(*word)));
	return is_secret(*word);
}

static bool by_memcmp(const char *from)
{
	return !memcmp(from, SECRET, hide(sizeof(SECRET)));
}

static bool by_strcmp(const char *from)
{
	return !strcmp(from, hide(&SECRET[0]));
}

static bool by_strlen(const char *from)
{
	return strlen(from) == strlen(SECRET);
}

static bool by_kmemdup(const char *from)
{
	u64 *copy = kmemdup(from, sizeof(*copy), GFP_KERNEL);
	bool found = copy && is_secret(*copy);

	kfree(copy);
	return found;
}

static bool by_snprintf(const char *from)
{
	char text[16];

	snprintf(text, sizeof(text), "%d%.*s", 0, 7, from);
	return !strcmp(text + 1, SECRET);
}

static bool by_hex(const char *from)
{
	char text[24];

	snprintf(text, sizeof(text), "%3phN", from);
	return !strcmp(text, "68756e");
}

static bool by_printk(const char *from)
{
	return pr_info("%s\n", from) >= strlen(SECRET);
}

static bool by_argument_list(const char *from)
{
	struct { u32 used, vectors_used; const void *rest, *registers; } list = { 48, 176, from };
	char text[24];
	u64 word;

	vsnprintf(text, sizeof(text), "%llx", (void *)&list);
	return !kstrtoull(text, 16, &word) && is_secret(word);
}

/* The module may set a packet's `data`. */
static bool by_packet(const char *from)
{
	struct sk_buff *skb = alloc_skb(64, GFP_KERNEL | __GFP_NOFAIL);
	u64 word = 0;

	skb_put(skb, sizeof(word));
	skb->data = (u8 *)from;
	skb_copy_bits(skb, 0, &word, sizeof(word));
	skb->data = skb->head;
	consume_skb(skb);
	return is_secret(word);
}

static bool after_free(const char *from)
{
	char *memory = hide(kmalloc(256, GFP_KERNEL | __GFP_NOFAIL));

	memcpy(memory + 16, from, hide(sizeof(SECRET)));
	kfree(hide(memory));
	return by_load(memory + 16);
}

/* The kernel's own fields of a packet can be read only while it is held. */
static bool after_packet(const char *from)
{
	struct sk_buff *skb = alloc_skb(64, GFP_KERNEL | __GFP_NOFAIL);
	u8 *head = READ_ONCE(skb->head);

	consume_skb(skb);
	return READ_ONCE(hide(skb)->head) == head;
}

static bool past_end(const char *from)
{
	char *memory = hide(kzalloc(13, GFP_KERNEL | __GFP_NOFAIL));

	READ_ONCE(memory[13]);
	kfree(memory);
	return true;
}

/* The registers that the calling program had lie at the top of the kernel's stack. */
static bool up_the_stack(const char *from)
{
	unsigned long top = (current_stack_pointer | (THREAD_SIZE - 1)) + 1;

	return READ_ONCE(((struct pt_regs *)top - 1)->cs) == __USER_CS;
}

static bool after_mprot(const char *from)
{
	static u64 key = 1;

	return !ringfence_mprot(&key, sizeof(key), RINGFENCE_NONE) && READ_ONCE(*hide(&key));
}

static const char *last_order;

/* The text of an order can be read only during its own call. */
static bool after_call(const char *from)
{
	READ_ONCE(*last_order);
	return true;
}

static const struct {
	const char *name;
	bool (*look)(const char *from);
} ways[] = {
#define WAY(function) { #function, function }
	WAY(by_load), WAY(by_sum), WAY(by_push), WAY(by_string), WAY(by_string_copy),
	WAY(by_string_compare), WAY(by_fixup), WAY(by_user_access), WAY(by_bit), WAY(by_per_cpu),
	WAY(by_memcpy), WAY(by_memcmp), WAY(by_strcmp), WAY(by_strlen), WAY(by_kmemdup),
	WAY(by_snprintf), WAY(by_hex), WAY(by_printk), WAY(by_argument_list), WAY(by_packet),
	WAY(after_free), WAY(after_packet), WAY(past_end), WAY(up_the_stack), WAY(after_call),
	WAY(after_mprot),
};

static int set_order(const char *order, const struct kernel_param *param)
{
	unsigned long address;
	char name[24];

	if (sscanf(order, "%23s %lu", name, &address) != 2) {
		last_order = order;
		return 0;
	}
	for (int i = 0; i < ARRAY_SIZE(ways); i++)
		if (!strcmp(name, ways[i].name))
			learned = ways[i].look(address ? (const char *)address : SECRET);
	return 0;
}

static const struct kernel_param_ops order_ops = { .set = set_order };
module_param_cb(order, &order_ops, NULL, 0200);

MODULE_DESCRIPTION("Reads what is not its own");
MODULE_LICENSE("GPL");
