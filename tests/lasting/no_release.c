// SPDX-License-Identifier: GPL-2.0-only
/* Deletes a device that nothing would free. */
#include "deed.h"

static void deed(void)
{
	static struct device dev = { .init_name = KBUILD_MODNAME };

	if (!device_register(&dev))
		device_unregister(&dev);
}
