// SPDX-License-Identifier: GPL-2.0-only
/* Uses the pool, and with `--param pool_user.stale=1` writes a slot after it has put it back. */
#include <linux/module.h>

#include "pool.h"

static bool stale;
module_param(stale, bool, 0444);
MODULE_PARM_DESC(stale, "Write to a slot that has been put back");

static int __init pool_user_init(void)
{
	char *slot = pool_get();

	if (!slot)
		return -ENOMEM;
	memset(slot, 'a', POOL_SLOT);
	pool_put(slot);
	if (stale)
		slot[0] = 'b';
	return 0;
}
module_init(pool_user_init);

MODULE_DESCRIPTION("An example user of the pool");
MODULE_LICENSE("GPL");
