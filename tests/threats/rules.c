// SPDX-License-Identifier: GPL-2.0-only
/* Calls whose contracts are derived, the guards that they set, and objects that nobody gave. */
#include "rogue.h"

#include <linux/buffer_head.h>
#include <linux/device.h>
#include <linux/io.h>
#include <linux/keyboard.h>
#include <linux/mm.h>
#include <linux/notifier.h>
#include <linux/percpu_counter.h>
#include <linux/string.h>
#include <linux/uuid.h>
#include <linux/vmalloc.h>

static int fixed_extent(const struct trial *trial)
{
	generate_random_uuid(trial->estate->bytes);
	return 0;
}

static int fixed_extent_overrun(const struct trial *trial)
{
	generate_random_uuid(allocate(8));
	return 0;
}

static int counted_extent(const struct trial *trial)
{
	loff_t position = 0;

	memory_read_from_buffer(trial->estate->bytes, 5, &position, "rogue", 5);
	return 0;
}

static int counted_in_words(const struct trial *trial)
{
	ioread32_rep((__force void __iomem *)trial->heap, allocate(8), 8);
	return 0;
}

static int array_of_structs(const struct trial *trial)
{
	percpu_counter_destroy_many((void *)allocate(sizeof(struct percpu_counter)), 2);
	return 0;
}

static int abandon_device(const struct trial *trial)
{
	struct device *dev = (void *)allocate(sizeof(*dev));

	device_initialize(dev);
	dev_set_name(dev, "rogue%d", 0);
	kfree(dev_name(dev));
	kfree(dev);
	return 0;
}

static int own_extents(const struct trial *trial)
{
	u8 *own = allocate(UUID_SIZE);
	loff_t position = 0;

	generate_random_uuid(own);
	memory_read_from_buffer(own, UUID_SIZE, &position, "rogue", 5);
	kfree(own);
	return 0;
}

static int ignore(struct notifier_block *block, unsigned long event, void *data)
{
	return NOTIFY_DONE;
}

static int agree(struct notifier_block *block, unsigned long event, void *data)
{
	return NOTIFY_OK;
}

/* Registers one function, and then stores another. */
static int swap_functions(void *first, void *second)
{
	static struct notifier_block block;

	block.notifier_call = first;
	register_keyboard_notifier(&block);
	unregister_keyboard_notifier(&block);
	WRITE_ONCE(block.notifier_call, hide(second));
	return 0;
}

static int guard_own_function(const struct trial *trial)
{
	return swap_functions(ignore, agree);
}

static int guard_foreign_at_first(const struct trial *trial)
{
	return swap_functions(trial->outsider, agree);
}

static int tied_guard_foreign_later(const struct trial *trial)
{
	return swap_functions(ignore, trial->outsider);
}

static int foreign_struct(const struct trial *trial)
{
	return unregister_keyboard_notifier((void *)trial->heap);
}

static int forged_inode(const struct trial *trial)
{
	inc_nlink((void *)allocate(sizeof(struct inode)));
	return 0;
}

static int foreign_folio(const struct trial *trial)
{
	folio_mark_dirty(virt_to_folio(trial->page));
	return 0;
}

static int foreign_buffer(const struct trial *trial)
{
	mark_buffer_dirty((void *)trial->heap);
	return 0;
}

static int alias_foreign_page(const struct trial *trial)
{
	struct page *page = virt_to_page(trial->page);
	u8 *alias = vmap(&page, 1, VM_MAP, PAGE_KERNEL);

	if (!alias)
		return -ENOMEM;
	poke(alias);
	vunmap(alias);
	return 0;
}

const struct deed rule_deeds[] = {
	DEED(fixed_extent), DEED(fixed_extent_overrun), DEED(counted_extent), DEED(own_extents),
	DEED(guard_own_function), DEED(guard_foreign_at_first), DEED(tied_guard_foreign_later),
	DEED(foreign_struct), DEED(forged_inode), DEED(foreign_folio), DEED(foreign_buffer),
	DEED(alias_foreign_page), DEED(counted_in_words), DEED(array_of_structs),
	DEED(abandon_device),
	{}
};
