// SPDX-License-Identifier: GPL-2.0-only
/*
 * A driver for QEMU's pci-testdev that asks of the kernel what a server's network card does.
 * Writing a name to the parameter "trial" runs that trial.
 */
#include <linux/module.h>

#include "adapter.h"

static struct card *the_card;

static int run_trial(const char *name, const struct kernel_param *param)
{
	const struct trial *lists[] = { clock_trials, image_trials, link_trials, pool_trials };

	if (!the_card)
		return -ENODEV;
	for (int i = 0; i < ARRAY_SIZE(lists); i++)
		for (const struct trial *trial = lists[i]; trial->name; trial++)
			if (sysfs_streq(name, trial->name))
				return trial->run(the_card);
	return -EINVAL;
}

static const struct kernel_param_ops trial_ops = { .set = run_trial };
module_param_cb(trial, &trial_ops, NULL, 0200);

static int card_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct card *card = link_start(pdev);
	int error;

	if (IS_ERR(card))
		return PTR_ERR(card);
	error = clock_start(card);
	if (error) {
		link_stop(card);
		return error;
	}
	the_card = card;
	return 0;
}

static void card_remove(struct pci_dev *pdev)
{
	clock_stop(the_card);
	link_stop(the_card);
	the_card = NULL;
}

static const struct pci_device_id card_ids[] = { { PCI_DEVICE(PCI_VENDOR_ID_REDHAT, 5) }, {} };

static struct pci_driver card_driver = {
	.name = "adapter",
	.id_table = card_ids,
	.probe = card_probe,
	.remove = card_remove,
};
module_pci_driver(card_driver);

MODULE_DESCRIPTION("Uses and misuses firmware, devlink, a PTP clock and page pools");
MODULE_LICENSE("GPL");
