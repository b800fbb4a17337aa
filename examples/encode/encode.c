// SPDX-License-Identifier: GPL-2.0-only
/* Calls two functions that have no written contract. Its own are in contracts/. */
#include <linux/base64.h>
#include <linux/lcm.h>
#include <linux/module.h>
#include <linux/slab.h>

static unsigned int room = 12;
module_param(room, uint, 0444);
MODULE_PARM_DESC(room, "The size of the buffer; under 12 is too small");

static int __init encode_init(void)
{
	unsigned long number = lcm_not_zero(room, 3);
	char *text = kmalloc(room, GFP_KERNEL);

	if (!text)
		return -ENOMEM;
	base64_encode((u8 *)&number, sizeof(number), text);
	pr_info("encode: %.*s\n", room, text);
	kfree(text);
	return 0;
}
module_init(encode_init);

MODULE_DESCRIPTION("Needs contracts of its own");
MODULE_LICENSE("GPL");
