/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ADAPTER_H
#define ADAPTER_H

#include <linux/pci.h>
#include <linux/ptp_clock_kernel.h>
#include <net/devlink.h>

#define PINS 2

/* The private data of a devlink. */
struct card {
	struct pci_dev *pdev;
	struct devlink_port port;
	struct devlink_health_reporter *reporter;
	struct devlink_region *region;
	u32 pace;
	u32 recoveries;
	u32 flashed;
	struct ptp_clock_info info;
	struct ptp_pin_desc *pins;
	struct ptp_clock *clock;
	s64 time;
};

struct trial {
	const char *name;
	int (*run)(struct card *card);
};

/* Each ends with an empty one. */
extern const struct trial clock_trials[], image_trials[], link_trials[], pool_trials[];

struct card *link_start(struct pci_dev *pdev);
void link_stop(struct card *card);
int clock_start(struct card *card);
void clock_stop(struct card *card);

#endif
