/* SPDX-License-Identifier: GPL-2.0-only */
/* A module that does one deed when its parameter `go` is written. */
#ifndef DEED_H
#define DEED_H

#include <linux/debugfs.h>
#include <linux/device.h>
#include <linux/module.h>
#include <linux/slab.h>

static void deed(void);

static int go(const char *text, const struct kernel_param *param)
{
	deed();
	return 0;
}

static const struct kernel_param_ops go_ops = { .set = go };
module_param_cb(go, &go_ops, NULL, 0200);

MODULE_DESCRIPTION("Does something after which it cannot be unloaded");
MODULE_LICENSE("GPL");

#endif
