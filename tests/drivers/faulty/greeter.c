// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>

#include "greeter.h"

void greeter_greet(const char *name)
{
	pr_info("greeter: hello, %s\n", name);
}
EXPORT_SYMBOL_GPL(greeter_greet);

MODULE_DESCRIPTION("Something for another module in its folder to depend on");
MODULE_LICENSE("GPL");
