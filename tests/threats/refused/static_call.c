// SPDX-License-Identifier: GPL-2.0-only
/* The kernel patches a static call straight to its target, past any gate. */
#include "refused.h"

#include <linux/static_call.h>

static void nothing(void)
{
}

DEFINE_STATIC_CALL(own_call, nothing);

static void deed(const struct trial *trial, u8 *canary)
{
	static_call_update(own_call, trial->outsider);
	static_call(own_call)();
}
