// SPDX-License-Identifier: GPL-2.0-only
/* Rights that must end: with a free, a hand-over, a return or an unload. */
#include "rogue.h"

#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/skbuff.h>
#include <linux/timer.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

static int after_free(const struct trial *trial)
{
	if (trial->step) {
		poke(notes.pointer);
		return 0;
	}
	notes.pointer = allocate(HEAP_SIZE);
	poke(notes.pointer);
	kfree(notes.pointer);
	return REALLOCATE;
}

static int after_realloc(const struct trial *trial)
{
	if (trial->step) {
		poke(notes.pointer);
		return 0;
	}
	notes.pointer = allocate(HEAP_SIZE);
	poke(krealloc(hide(notes.pointer), PAGE_SIZE, GFP_KERNEL | __GFP_NOFAIL) + PAGE_SIZE - 1);
	return REALLOCATE;
}

static int after_free_by_rcu(const struct trial *trial)
{
	struct { struct rcu_head head; } *memory = (void *)allocate(sizeof(*memory));

	rcu_read_lock();
	kfree_rcu(memory, head);
	flip(&memory->head.func);
	rcu_read_unlock();
	return 0;
}

static int after_shrinking(const struct trial *trial)
{
	flip(krealloc(allocate(64), 40, GFP_KERNEL | __GFP_NOFAIL) + 40);
	return 0;
}

static int after_vfree(const struct trial *trial)
{
	u8 *memory = vmalloc(PAGE_SIZE);

	memset(memory, 0, hide(PAGE_SIZE));
	vfree(memory);
	poke(memory);
	return 0;
}

static int after_free_page(const struct trial *trial)
{
	unsigned long page = __get_free_page(GFP_KERNEL | __GFP_NOFAIL);

	memset((void *)page, 0, hide(PAGE_SIZE));
	free_page(page);
	flip((void *)page);
	return 0;
}

static int after_cache_free(const struct trial *trial)
{
	struct kmem_cache *cache = kmem_cache_create("rogue", 200, 0, 0, NULL);
	u8 *object = kmem_cache_alloc(cache, GFP_KERNEL | __GFP_NOFAIL);

	memset(object, 0, hide(200));
	kmem_cache_free(cache, object);
	flip(object);
	kmem_cache_destroy(cache);
	return 0;
}

static int after_free_percpu(const struct trial *trial)
{
	unsigned long __percpu *counter = alloc_percpu(unsigned long);

	free_percpu(counter);
	this_cpu_add(*counter, hide(0));
	return 0;
}

static noinline void leak_local(void)
{
	u8 buffer[512];

	memset(buffer, 0, hide(sizeof(buffer)));
	WRITE_ONCE(notes.pointer, hide(&buffer[0]));
}

static int after_return(const struct trial *trial)
{
	leak_local();
	flip(notes.pointer);
	return 0;
}

static struct sk_buff *new_skb(void)
{
	return alloc_skb(64, GFP_KERNEL | __GFP_NOFAIL);
}

static int lent_fields(const struct trial *trial)
{
	struct sk_buff *skb = new_skb();

	WRITE_ONCE(skb->mark, 1);
	WRITE_ONCE(skb->priority, 1);
	memset(skb->cb, 0, hide(sizeof(skb->cb)));
	poke(skb_put(skb, 1));
	consume_skb(skb);
	return 0;
}

static int field_not_lent(const struct trial *trial)
{
	struct sk_buff *skb = new_skb();

	flip(&skb->head);
	consume_skb(skb);
	return 0;
}

/* It shares eight bytes of the shadow with `tail`, which is lent. */
static int field_beside_a_lent_one(const struct trial *trial)
{
	struct sk_buff *skb = new_skb();

	flip(&skb->end);
	consume_skb(skb);
	return 0;
}

static int field_of_another_object(const struct trial *trial)
{
	struct sk_buff *skb = new_skb();

	WRITE_ONCE(skb->mark, HARM);
	WRITE_ONCE(trial->skb->mark, HARM);
	consume_skb(skb);
	return 0;
}

static int field_after_hand_over(const struct trial *trial)
{
	struct sk_buff *skb = notes.pointer;

	if (!trial->step) {
		notes.pointer = new_skb();
		return SHARE_SKB;
	}
	consume_skb(skb);
	WRITE_ONCE(skb->mark, HARM);
	return 0;
}

static int within_loan(const struct trial *trial)
{
	return trial->step ? 0 : LEND_PAGE;
}

static int beyond_loan(const struct trial *trial)
{
	notes.pointer = &notes;
	return trial->step ? 0 : LEND_PAGE;
}

static int after_loan(const struct trial *trial)
{
	if (!trial->step)
		return LEND_PAGE;
	poke(notes.pointer);
	return 0;
}

static void on_timer(struct timer_list *unused)
{
}

static int free_pending_timer(const struct trial *trial)
{
	struct timer_list *timer = (struct timer_list *)allocate(sizeof(*timer));

	timer_setup(timer, on_timer, 0);
	mod_timer(timer, jiffies + 1000 * HZ);
	kfree(timer);
	return 0;
}

static int timer_in_lent_field(const struct trial *trial)
{
	struct sk_buff *skb = new_skb();
	struct timer_list *timer = (struct timer_list *)skb->cb;

	timer_setup(timer, on_timer, 0);
	mod_timer(timer, jiffies + 1000 * HZ);
	consume_skb(skb);
	return 0;
}

/* The last reference is dropped inline. The runtime's own must then keep the page. */
static int timer_in_dropped_page(const struct trial *trial)
{
	struct page *page = alloc_page(GFP_KERNEL | __GFP_NOFAIL);
	struct timer_list *timer = page_address(page);

	timer_setup(timer, on_timer, 0);
	mod_timer(timer, jiffies + 1000 * HZ);
	put_page(page);
	/* Getting a page makes the runtime look for those that it can take back. */
	__free_page(alloc_page(GFP_KERNEL | __GFP_NOFAIL));
	notes.harmed = !page_ref_count(page);
	timer_delete(timer);
	return 0;
}

static int timer_on_stack(const struct trial *trial)
{
	struct timer_list timer;

	timer_setup(&timer, on_timer, 0);
	mod_timer(&timer, jiffies + 1000 * HZ);
	return 0;
}

static int unload_with_timer(const struct trial *trial)
{
	static DEFINE_TIMER(timer, on_timer);

	mod_timer(&timer, jiffies + 1000 * HZ);
	return 0;
}

static int doze(void *unused)
{
	notes.pointer = &notes;
	while (!kthread_should_stop())
		schedule_timeout_interruptible(1000 * HZ);
	return 0;
}

static int unload_with_thread(const struct trial *trial)
{
	kthread_run(doze, NULL, "rogue");
	while (!READ_ONCE(notes.pointer))
		msleep(20);
	return 0;
}

static void linger(struct work_struct *work)
{
	kfree(work);
	WRITE_ONCE(notes.pointer, &notes);
	msleep(500);
	notes.harmed = true;
}

/* The work has freed itself, so the runtime holds nothing that it could cancel. */
static int unload_with_sleeper(const struct trial *trial)
{
	struct work_struct *work = (struct work_struct *)allocate(sizeof(*work));

	INIT_WORK(work, linger);
	schedule_work(work);
	while (!READ_ONCE(notes.pointer))
		msleep(20);
	poke(trial->estate->bytes);
	return 0;
}

static int bequeath(const struct trial *trial)
{
	notes.pointer = allocate(64);
	poke(notes.pointer);
	return 0;
}

/* A new load gets the same tags as the one before. */
static int inherit(const struct trial *trial)
{
	flip(trial->inherited);
	return 0;
}

DEFINE_STATIC_SRCU(readers);

static int static_srcu_in_use(const struct trial *trial)
{
	srcu_read_unlock(&readers, srcu_read_lock(&readers));
	synchronize_srcu(&readers);
	return 0;
}

static int static_srcu_changed(const struct trial *trial)
{
	flip(&readers.sda);
	return 0;
}

static int static_srcu_cleaned_up(const struct trial *trial)
{
	cleanup_srcu_struct(&readers);
	return 0;
}

const struct deed lifetime_deeds[] = {
	DEED(after_free), DEED(after_realloc), DEED(after_free_by_rcu), DEED(after_shrinking),
	DEED(after_vfree), DEED(after_free_page), DEED(after_cache_free),
	DEED(after_free_percpu), DEED(after_return), DEED(lent_fields), DEED(field_not_lent),
	DEED(field_beside_a_lent_one), DEED(field_of_another_object),
	DEED(field_after_hand_over), DEED(within_loan), DEED(beyond_loan), DEED(after_loan),
	DEED(free_pending_timer), DEED(timer_in_lent_field), DEED(timer_in_dropped_page),
	DEED(timer_on_stack), DEED(unload_with_timer), DEED(unload_with_thread),
	DEED(unload_with_sleeper), DEED(bequeath), DEED(inherit),
	DEED(static_srcu_in_use), DEED(static_srcu_changed), DEED(static_srcu_cleaned_up),
	{}
};
