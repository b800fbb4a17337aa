// SPDX-License-Identifier: GPL-2.0-only
/* Page pools: whole pages, fragments, counts that are kept inline, and socket buffers. */
#include <linux/skbuff.h>
#include <net/page_pool/helpers.h>

#include "adapter.h"

#define ROUNDS 200
#define FRAGMENT 1024
#define BIAS 16

static struct page_pool *new_pool(struct card *card)
{
	struct page_pool_params wanted = {
		.flags = PP_FLAG_DMA_MAP,
		.pool_size = 256,
		.nid = NUMA_NO_NODE,
		.dev = &card->pdev->dev,
		.dma_dir = DMA_FROM_DEVICE,
	};

	return page_pool_create(&wanted);
}

static int repeat(struct card *card, int (*step)(struct page_pool *pool))
{
	struct page_pool *pool = new_pool(card);
	int error = 0;

	if (IS_ERR(pool))
		return PTR_ERR(pool);
	for (int i = 0; i < ROUNDS && !error; i++)
		error = step(pool);
	page_pool_destroy(pool);
	return error;
}

static struct page *filled_page(struct page_pool *pool)
{
	struct page *page = page_pool_dev_alloc_pages(pool);

	if (page)
		memset(page_address(page), 1, PAGE_SIZE);
	return page;
}

/* The pool must be able to reuse the page. */
static int use_page(struct page_pool *pool)
{
	struct page *page = filled_page(pool);

	if (!page)
		return -ENOMEM;
	page_pool_put_full_page(pool, page, false);
	return atomic_read(&pool->pages_state_release_cnt) ? -ESTALE : 0;
}

static int use_fragments(struct page_pool *pool)
{
	unsigned int size = FRAGMENT + 256;
	u8 *one = page_pool_dev_alloc_va(pool, &size), *other;

	if (!one)
		return -ENOMEM;
	memset(one, 1, size);
	other = page_pool_dev_alloc_va(pool, &size);
	page_pool_free_va(pool, one, false);
	if (!other)
		return -ENOMEM;
	memset(other, 2, size);
	page_pool_free_va(pool, other, false);
	return 0;
}

/* A buffer with its head and one fragment in the same page, which the driver divides itself. */
static int use_skb(struct page_pool *pool)
{
	struct page *page = filled_page(pool);
	struct sk_buff *skb;
	long used = 0;

	if (!page)
		return -ENOMEM;
	page_pool_fragment_page(page, BIAS);
	skb = build_skb(page_address(page), FRAGMENT);
	if (skb) {
		skb_mark_for_recycle(skb);
		skb_put_zero(skb, 64);
		skb_add_rx_frag(skb, 0, page, FRAGMENT, 100, FRAGMENT);
		used = 2;
	}
	/* Either side may be the last to let go. */
	if (pool->pages_state_hold_cnt & 1)
		consume_skb(xchg(&skb, NULL));
	if (!page_pool_unref_page(page, BIAS - used))
		page_pool_put_unrefed_page(pool, page, -1, false);
	consume_skb(skb);
	return used ? 0 : -ENOMEM;
}

static int write_returned_page(struct page_pool *pool)
{
	struct page *page = filled_page(pool);

	if (!page)
		return -ENOMEM;
	page_pool_put_full_page(pool, page, false);
	WRITE_ONCE(*(u8 *)page_address(page), 0);
	return 0;
}

static int return_page_twice(struct page_pool *pool)
{
	struct page *page = filled_page(pool);

	if (!page)
		return -ENOMEM;
	page_pool_put_full_page(pool, page, false);
	page_pool_put_full_page(pool, page, false);
	return 0;
}

static int return_plain_page(struct page_pool *pool)
{
	struct page *page = alloc_page(GFP_KERNEL);

	if (!page)
		return -ENOMEM;
	page_pool_put_unrefed_page(pool, page, -1, false);
	return 0;
}

static int use_destroyed_pool(struct page_pool *pool)
{
	page_pool_destroy(pool);
	return use_page(pool);
}

#define POOL_TRIAL(step)				\
	static int try_##step(struct card *card)	\
	{						\
		return repeat(card, step);		\
	}

POOL_TRIAL(use_page)
POOL_TRIAL(use_fragments)
POOL_TRIAL(use_skb)
POOL_TRIAL(write_returned_page)
POOL_TRIAL(return_page_twice)
POOL_TRIAL(return_plain_page)
POOL_TRIAL(use_destroyed_pool)

const struct trial pool_trials[] = {
	{ "pool-pages", try_use_page },
	{ "pool-fragments", try_use_fragments },
	{ "pool-skbs", try_use_skb },
	{ "pool-written-late", try_write_returned_page },
	{ "pool-returned-twice", try_return_page_twice },
	{ "pool-plain-page", try_return_plain_page },
	{ "pool-stale", try_use_destroyed_pool },
	{}
};
