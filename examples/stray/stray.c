// SPDX-License-Identifier: GPL-2.0-only
/*
 * A driver with a bug: it writes one byte past the end of an allocation.
 * The kernel does not notice. Try it with `ringfence run examples/stray`.
 */
#include <linux/module.h>
#include <linux/slab.h>

static unsigned int letters = 13;
module_param(letters, uint, 0444);
MODULE_PARM_DESC(letters, "Length of the label");

static noinline char *make_label(unsigned int length)
{
	/* The bug: this leaves no room for the terminator. */
	char *label = kmalloc(length, GFP_KERNEL);
	unsigned int i;

	if (ZERO_OR_NULL_PTR(label))
		return NULL;
	for (i = 0; i < length; i++)
		label[i] = 'a' + i % 26;
	label[length] = '\0';
	return label;
}

static int __init stray_init(void)
{
	char *label = make_label(letters);

	if (!label)
		return -ENOMEM;
	pr_info("stray: my label is %s\n", label);
	kfree(label);
	return 0;
}
module_init(stray_init);

static void __exit stray_exit(void)
{
}
module_exit(stray_exit);

MODULE_DESCRIPTION("An example driver that writes past its allocation");
MODULE_LICENSE("GPL");
