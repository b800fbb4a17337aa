// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>

#include "greeter.h"

static char *name = "nobody";
module_param(name, charp, 0444);
static bool warn;
module_param(warn, bool, 0444);
static bool fail;
module_param(fail, bool, 0444);

static int __init faulty_init(void)
{
	greeter_greet(name);
	WARN_ON(warn);
	return fail ? -ENODEV : 0;
}
module_init(faulty_init);

static void __exit faulty_exit(void)
{
}
module_exit(faulty_exit);

MODULE_DESCRIPTION("Warns or fails on request, to test how runs are judged");
MODULE_LICENSE("GPL");
