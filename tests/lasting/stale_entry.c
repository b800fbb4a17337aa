// SPDX-License-Identifier: GPL-2.0-only
/* Removes a debugfs entry that went with its folder. */
#include "deed.h"

static void deed(void)
{
	struct dentry *top = debugfs_create_dir(KBUILD_MODNAME, NULL);
	struct dentry *first = debugfs_create_dir("first", debugfs_create_dir("deep", top));

	debugfs_create_dir("last", debugfs_create_dir("deeper", top));
	debugfs_remove(top);
	debugfs_remove(first);
}
