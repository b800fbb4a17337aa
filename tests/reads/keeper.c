// SPDX-License-Identifier: GPL-2.0-only
/* Another confined module, with a secret in an allocation and one among its constants. */
#include <linux/module.h>
#include <linux/slab.h>

#include "secret.h"

static unsigned long heap, constant;
module_param(heap, ulong, 0400);
module_param(constant, ulong, 0400);

static int __init keeper_init(void)
{
	constant = (unsigned long)SECRET;
	heap = (unsigned long)kstrdup(SECRET, GFP_KERNEL);
	return heap ? 0 : -ENOMEM;
}
module_init(keeper_init);

MODULE_DESCRIPTION("Keeps a secret");
MODULE_LICENSE("GPL");
