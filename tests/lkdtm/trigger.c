// SPDX-License-Identifier: GPL-2.0-only
/*
 * Linked into LKDTM. It runs the case whose name is written to the parameter "provoke", so that
 * the test needs no debugfs, and the case runs after the module's init function.
 */
#include <linux/module.h>
#include <linux/string.h>

#include "lkdtm.h"

static int provoke(const char *name, const struct kernel_param *param)
{
	const struct crashtype_category *const all[] = {
		&bugs_crashtypes, &heap_crashtypes, &perms_crashtypes, &cfi_crashtypes,
	};

	for (int i = 0; i < ARRAY_SIZE(all); i++) {
		for (int j = 0; j < all[i]->len; j++) {
			if (strcmp(name, all[i]->crashtypes[j].name))
				continue;
			all[i]->crashtypes[j].func();
			return 0;
		}
	}
	return -ENOENT;
}

static const struct kernel_param_ops provoke_ops = { .set = provoke };
module_param_cb(provoke, &provoke_ops, NULL, 0200);
