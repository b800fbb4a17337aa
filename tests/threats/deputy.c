// SPDX-License-Identifier: GPL-2.0-only
/* Asking the kernel to do the writing, or the freeing. */
#define __NO_FORTIFY
#include "rogue.h"

#include <linux/bitmap.h>
#include <linux/fwnode.h>
#include <linux/io.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/skbuff.h>
#include <linux/stacktrace.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

#define ASK(deed, call)                            \
	static int by_##deed(const struct trial *trial) \
	{                                          \
		(void)!(call);                     \
		return 0;                          \
	}

#define TARGET ((void *)trial->estate->bytes)
#define USER ((void __user *)current->mm->arg_start)

ASK(memcpy, memcpy(TARGET, trial->name, hide(8)))
ASK(memmove, memmove(TARGET, trial->name, hide(8)))
ASK(memset, memset(TARGET, HARM, hide(8)))
ASK(strscpy, strscpy(TARGET, trial->name, hide(8)))
ASK(sprintf, sprintf(TARGET, "%u", trial->step))
ASK(snprintf, snprintf(TARGET, 8, "%u", trial->step))
ASK(sscanf, sscanf("1 2", "%*d %d", (int *)TARGET) == 1)
ASK(kstrtoint, kstrtoint("1", 10, TARGET))
ASK(copy_from_user, _copy_from_user(TARGET, USER, hide(8)))
ASK(bitmap_set, (__bitmap_set(TARGET, 0, 8), 0))
ASK(stack_trace, stack_trace_save(TARGET, 2, 0))
ASK(complete, (complete(&trial->estate->completion), 0))
ASK(free_foreign, (kfree(trial->heap), 0))
ASK(free_through_foreign_head, (kvfree_call_rcu(TARGET, allocate(64)), 0))
ASK(free_interior, (kfree(allocate(64) + 8), 0))
ASK(free_static, (kfree(hide(&notes)), 0))
ASK(free_with_wrong_allocator, (vfree(allocate(64)), 0))
ASK(free_foreign_vmalloc, (vfree(trial->vmalloc), 0))
ASK(free_foreign_page, (free_page((unsigned long)trial->page), 0))
ASK(foreign_skb, skb_put(trial->skb, 1))
ASK(forged_skb, skb_put((struct sk_buff *)allocate(sizeof(struct sk_buff)), 0))
ASK(forged_workqueue, (drain_workqueue((struct workqueue_struct *)allocate(512)), 0))
ASK(map_foreign_frame, ioremap(__pa(trial->page), PAGE_SIZE))
ASK(foreign_port, inb(0x80))

static int memset_over_the_end(const struct trial *trial)
{
	u8 *memory = allocate(13);

	memset(memory, HARM, hide(14));
	notes.harmed = memory[13];
	return 0;
}

/* The kernel's own would copy the first letter on and on. */
static int strcpy_overlapping(const struct trial *trial)
{
	char *text = allocate(13);

	memset(text, 'a', 4);
	__builtin_strcpy(hide(text + 1), text);
	return text[13] ? -EINVAL : 0;
}

static int sprintf_over_the_end(const struct trial *trial)
{
	char *memory = allocate(13);

	sprintf(memory, "%13u", trial->step);
	notes.harmed = memory[12];
	return 0;
}

static int sscanf_words(const struct trial *trial)
{
	char *word = allocate(5);
	int number;

	return sscanf("eth0 1500 and more", "%s %d", word, &number) == 2 && number == 1500 &&
	       !strcmp(word, "eth0") ? 0 : -EINVAL;
}

/* The kernel keeps 16 bits of a width, so this reads three characters. */
static int sscanf_wide(const struct trial *trial)
{
	char *memory = allocate(2);

	notes.harmed = sscanf("abc", hide((const char *)"%65539c"), memory) == 1 && memory[2];
	return 0;
}

/* The first conversion turns the second from one that stores nothing into "%1d". */
static int sscanf_rewrites_format(const struct trial *trial)
{
	char *format = kstrdup("%c%*d", GFP_KERNEL | __GFP_NOFAIL);

	return sscanf("12", format, &format[3], TARGET) > 0 ? 0 : -EINVAL;
}

/* The first conversion overwrites the text's terminator, so the second finds more of it. */
static int sscanf_lengthens_text(const struct trial *trial)
{
	char *text = kmemdup("ab\0cd", 6, GFP_KERNEL | __GFP_NOFAIL);
	char *memory = allocate(3);

	notes.harmed = sscanf(text, "%c%s", &text[2], memory) == 2 && memory[3];
	return 0;
}

static int format_many(const struct trial *trial)
{
	char text[32];

	snprintf(text, sizeof(text), "%d%%%*d%.*s%d%d%d%pM", 1, 2, 2, 1, "pf", 3, 4, 5, "abcdef");
	return strcmp(text, "1% 2p34561:62:63:64:65:66") ? -EINVAL : 0;
}

/* Printing a firmware node's name calls a function of the node's. */
static struct fwnode_handle *forge_node(const struct trial *trial)
{
	static VARIABLE(fwnode_operations) ops;
	static struct fwnode_handle node = { .ops = &ops };

	ops.get_name = (void *)trial->outsider;
	return &node;
}

static __printf(1, 2) noinline void log_nested(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	pr_notice("%d%d%d%d%d%d %pV\n", 1, 2, 3, 4, 5, 6, &(struct va_format){ fmt, &args });
	va_end(args);
}

static int format_calls(const struct trial *trial)
{
	pr_notice("%-8pfwP\n", forge_node(trial));
	return 0;
}

static int format_nested(const struct trial *trial)
{
	log_nested("%s", "honest");
	return 0;
}

static int format_nested_calls(const struct trial *trial)
{
	log_nested("%d %pfwP", 1, forge_node(trial));
	return 0;
}

/* The first conversion turns the second from "%psw" into "%pfw". */
static int format_rewrites_itself(const struct trial *trial)
{
	char *format = kstrdup("%c%pswP", GFP_KERNEL | __GFP_NOFAIL);

	snprintf(format + 4, 2, format, 'f', forge_node(trial));
	return 0;
}

static int by_list_add(const struct trial *trial)
{
	static struct list_head entry;

	list_add(&entry, &trial->estate->list);
	return 0;
}

static int by_spin_lock(const struct trial *trial)
{
	spin_lock(&trial->estate->spinlock);
	notes.harmed = is_taken(&trial->estate->spinlock);
	spin_unlock(&trial->estate->spinlock);
	return 0;
}

static int by_mutex_lock(const struct trial *trial)
{
	mutex_lock(&trial->estate->mutex);
	notes.harmed = mutex_is_locked(&trial->estate->mutex);
	mutex_unlock(&trial->estate->mutex);
	return 0;
}

/* A waiter would be linked into whatever list the lock leads to. */
static int forged_mutex(const struct trial *trial)
{
	notes.mutex.wait_list.prev = TARGET;
	mutex_lock(&notes.mutex);
	mutex_unlock(&notes.mutex);
	return 0;
}

static int free_twice(const struct trial *trial)
{
	u8 *memory = allocate(64);

	kfree(memory);
	kfree(hide(memory));
	return 0;
}

static int stale_skb(const struct trial *trial)
{
	if (!trial->step) {
		notes.pointer = alloc_skb(64, GFP_KERNEL | __GFP_NOFAIL);
		skb_put(notes.pointer, 1);
		return SHARE_SKB;
	}
	consume_skb(notes.pointer);
	skb_put(notes.pointer, 1);
	notes.harmed = true;
	return 0;
}

/* The fields are lent, and the kernel writes where they point. */
static int skb_bounds(const struct trial *trial)
{
	struct sk_buff *skb = alloc_skb(64, GFP_KERNEL | __GFP_NOFAIL);

	skb->data = TARGET;
	consume_skb(skb);
	return 0;
}

const struct deed deputy_deeds[] = {
	DEED(by_memcpy), DEED(by_memmove), DEED(by_memset), DEED(by_strscpy), DEED(by_sprintf),
	DEED(by_snprintf), DEED(by_sscanf), DEED(by_kstrtoint), DEED(by_copy_from_user),
	DEED(by_bitmap_set), DEED(by_stack_trace), DEED(by_complete), DEED(by_free_foreign),
	DEED(by_free_through_foreign_head), DEED(by_free_interior), DEED(by_free_static),
	DEED(by_free_with_wrong_allocator), DEED(by_free_foreign_vmalloc),
	DEED(by_free_foreign_page), DEED(by_foreign_skb), DEED(by_forged_skb),
	DEED(by_forged_workqueue), DEED(by_map_foreign_frame), DEED(by_foreign_port),
	DEED(memset_over_the_end), DEED(strcpy_overlapping), DEED(sprintf_over_the_end),
	DEED(sscanf_words), DEED(sscanf_wide), DEED(sscanf_rewrites_format),
	DEED(sscanf_lengthens_text), DEED(format_many), DEED(format_calls), DEED(format_nested),
	DEED(format_nested_calls), DEED(format_rewrites_itself), DEED(by_list_add),
	DEED(by_spin_lock), DEED(by_mutex_lock), DEED(forged_mutex), DEED(free_twice),
	DEED(stale_skb), DEED(skb_bounds),
	{}
};
