// SPDX-License-Identifier: GPL-2.0-only
/* Another confined module. The witness finds its variable through the parameter. */
#include <linux/module.h>

static unsigned long belongings[8];
module_param_named(belongings, belongings[0], ulong, 0);

MODULE_DESCRIPTION("Has a variable that no other compartment may write");
MODULE_LICENSE("GPL");
