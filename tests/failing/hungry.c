// SPDX-License-Identifier: GPL-2.0-only
/* Reading the parameter "outcomes" makes 64 allocations of each kind, and shows which failed. */
#include <linux/mempool.h>
#include <linux/module.h>
#include <linux/slab.h>

#define TRIES 64

static mempool_t *pool;

static bool from_heap(gfp_t flags)
{
	void *memory = kmalloc(8, flags);

	kfree(memory);
	return memory;
}

static bool from_pool(gfp_t flags)
{
	void *element = mempool_alloc(pool, flags);

	mempool_free(element, pool);
	return element;
}

/* The old memory is still the module's if this fails. */
static bool by_growing(gfp_t flags)
{
	char *old = kmalloc(8, flags | __GFP_NOFAIL), *new = krealloc(old, 64, flags);

	WRITE_ONCE(*(new ?: old), 1);
	kfree(new ?: old);
	return new;
}

static const struct {
	const char *name;
	bool (*allocate)(gfp_t flags);
	gfp_t flags;
} kinds[] = {
	{ "heap", from_heap, GFP_KERNEL },
	{ "nofail", from_heap, GFP_KERNEL | __GFP_NOFAIL },
	{ "waiting", from_pool, GFP_KERNEL },
	{ "atomic", from_pool, GFP_ATOMIC },
	{ "growing", by_growing, GFP_KERNEL },
};

static int show(char *text, const struct kernel_param *param)
{
	int length = 0;

	for (int kind = 0; kind < ARRAY_SIZE(kinds); kind++) {
		u64 failed = 0;

		for (int i = 0; i < TRIES; i++)
			failed |= (u64)!kinds[kind].allocate(kinds[kind].flags) << i;
		length += scnprintf(text + length, 64, "%s %llx\n", kinds[kind].name, failed);
	}
	return length;
}

static const struct kernel_param_ops outcomes_ops = { .get = show };
module_param_cb(outcomes, &outcomes_ops, NULL, 0400);

static int __init hungry_init(void)
{
	pool = mempool_create_kmalloc_pool(1, 8);
	return pool ? 0 : -ENOMEM;
}
module_init(hungry_init);

static void __exit hungry_exit(void)
{
	mempool_destroy(pool);
}
module_exit(hungry_exit);

MODULE_DESCRIPTION("Shows which of its allocations fail");
MODULE_LICENSE("GPL");
