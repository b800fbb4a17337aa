// SPDX-License-Identifier: GPL-2.0-only
/* Removes a debugfs entry that it has already removed by its name. */
#include "deed.h"

static void deed(void)
{
	struct dentry *top = debugfs_create_dir(KBUILD_MODNAME, NULL);

	debugfs_lookup_and_remove(KBUILD_MODNAME, NULL);
	debugfs_remove(top);
}
