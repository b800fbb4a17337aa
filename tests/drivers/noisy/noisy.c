// SPDX-License-Identifier: GPL-2.0-only
/* Writes past its allocation from more places than the log has room for. */
#include <linux/module.h>
#include <linux/slab.h>

static int __init noisy_init(void)
{
	u8 *bytes = kmalloc(13, GFP_KERNEL);

	if (!bytes)
		return -ENOMEM;
	asm volatile(".rept 260; movb $0, 13(%0); .endr" : : "r" (bytes) : "memory");
	kfree(bytes);
	return 0;
}
module_init(noisy_init);

MODULE_DESCRIPTION("Fills the log of violations");
MODULE_LICENSE("GPL");
