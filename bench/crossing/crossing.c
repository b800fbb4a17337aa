// SPDX-License-Identifier: GPL-2.0-only
#include <linux/jiffies.h>
#include <linux/module.h>

#include "mark.h"

static unsigned int rounds;
module_param(rounds, uint, 0444);
static unsigned int calls;
module_param(calls, uint, 0444);

static int __init crossing_init(void)
{
	unsigned int round, call;

	for (round = 0; round < rounds; round++) {
		mark(MARK_START);
		/* It takes and returns an integer, so its gate has nothing to check. */
		for (call = 0; call < calls; call++)
			jiffies_to_msecs(call);
		mark(MARK_STOP);
	}
	return 0;
}
module_init(crossing_init);

MODULE_DESCRIPTION("Calls a cheap import in a loop");
MODULE_LICENSE("GPL");
