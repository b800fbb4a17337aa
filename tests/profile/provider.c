// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>

#include "provider.h"

void provider_open(struct work_struct *work)
{
	pr_info("provider: open\n");
}
EXPORT_SYMBOL(provider_open);

void provider_called(struct work_struct *work)
{
	pr_info("provider: called\n");
}
EXPORT_SYMBOL(provider_called);

void provider_pointed(struct work_struct *work)
{
	pr_info("provider: pointed\n");
}
EXPORT_SYMBOL(provider_pointed);

MODULE_DESCRIPTION("Exports functions for a profile to deny");
MODULE_LICENSE("GPL");
