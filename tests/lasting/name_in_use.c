// SPDX-License-Identifier: GPL-2.0-only
/* Frees the name of a device that has another reference. */
#include "deed.h"

static void deed(void)
{
	static struct device dev;

	device_initialize(&dev);
	dev_set_name(&dev, "in_use%d", 0);
	get_device(&dev);
	kfree(dev_name(&dev));
}
