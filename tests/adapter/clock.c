// SPDX-License-Identifier: GPL-2.0-only
/* A PTP clock that stands still. Enabling an input makes its worker report one event. */
#include <linux/module.h>

#include "adapter.h"

static struct card *card_of(struct ptp_clock_info *info)
{
	return container_of(info, struct card, info);
}

static int get_time(struct ptp_clock_info *info, struct timespec64 *time,
		    struct ptp_system_timestamp *around)
{
	ptp_read_system_prets(around);
	*time = ns_to_timespec64(card_of(info)->time);
	ptp_read_system_postts(around);
	return 0;
}

static int set_time(struct ptp_clock_info *info, const struct timespec64 *time)
{
	card_of(info)->time = timespec64_to_ns(time);
	return 0;
}

static int shift_time(struct ptp_clock_info *info, s64 change)
{
	card_of(info)->time += change;
	return 0;
}

static int set_rate(struct ptp_clock_info *info, long rate)
{
	return 0;
}

/* It names no clock source, so the kernel refuses the sample. */
static int sample(ktime_t *time, struct system_counterval_t *counter, void *card)
{
	*time = ((struct card *)card)->time;
	counter->cycles = 1;
	return 0;
}

static int get_both_times(struct ptp_clock_info *info, struct system_device_crosststamp *stamp)
{
	if (get_device_system_crosststamp(sample, card_of(info), NULL, stamp) != -ENODEV)
		return -EIO;
	stamp->sys_realtime = ktime_get_real();
	stamp->sys_monoraw = ktime_get_raw();
	return 0;
}

static int enable(struct ptp_clock_info *info, struct ptp_clock_request *request, int on)
{
	struct ptp_clock *clock = card_of(info)->clock;

	if (request->type != PTP_CLK_REQ_EXTTS || !on)
		return 0;
	if (ptp_find_pin(clock, PTP_PF_EXTTS, request->extts.index) < 0)
		return -EINVAL;
	ptp_schedule_worker(clock, 0);
	return 0;
}

static int verify(struct ptp_clock_info *info, unsigned int pin, enum ptp_pin_function use,
		  unsigned int channel)
{
	info->pin_config[pin].rsv[0]++;
	return 0;
}

static long report(struct ptp_clock_info *info)
{
	struct card *card = card_of(info);
	struct ptp_clock_event event = { .type = PTP_CLOCK_EXTTS, .timestamp = card->time };

	ptp_clock_event(card->clock, &event);
	event.type = PTP_CLOCK_PPS;
	ptp_clock_event(card->clock, &event);
	return -1;
}

static const struct ptp_clock_info description = {
	.owner = THIS_MODULE,
	.name = "adapter",
	.max_adj = 1000000,
	.n_ext_ts = 1,
	.n_pins = PINS,
	.pps = 1,
	.gettimex64 = get_time,
	.getcrosststamp = get_both_times,
	.settime64 = set_time,
	.adjtime = shift_time,
	.adjfine = set_rate,
	.enable = enable,
	.verify = verify,
	.do_aux_work = report,
};

static int register_clock(struct card *card)
{
	card->clock = ptp_clock_register(&card->info, &card->pdev->dev);
	return PTR_ERR_OR_ZERO(card->clock);
}

int clock_start(struct card *card)
{
	int error;

	card->pins = kcalloc(PINS, sizeof(*card->pins), GFP_KERNEL);
	if (!card->pins)
		return -ENOMEM;
	for (int i = 0; i < PINS; i++) {
		snprintf(card->pins[i].name, sizeof(card->pins[i].name), "pin%d", i);
		card->pins[i].index = i;
	}
	card->info = description;
	card->info.pin_config = card->pins;
	error = register_clock(card);
	if (error)
		kfree(card->pins);
	return error;
}

void clock_stop(struct card *card)
{
	if (!IS_ERR(card->clock))
		ptp_clock_unregister(card->clock);
	kfree(card->pins);
}

/* As after a reset: the description is still as the kernel left it. */
static int register_again(struct card *card)
{
	ptp_clock_unregister(card->clock);
	return register_clock(card);
}

static int foreign_function(struct card *card)
{
	ptp_clock_unregister(card->clock);
	card->info.adjtime = (void *)pci_disable_device;
	return register_clock(card);
}

static int change_function(struct card *card)
{
	WRITE_ONCE(card->info.adjtime, (void *)pci_disable_device);
	return 0;
}

static int foreign_pins(struct card *card)
{
	ptp_clock_unregister(card->clock);
	card->info.pin_config = (void *)card->pdev;
	return register_clock(card);
}

static int free_pins(struct card *card)
{
	kfree(card->pins);
	return 0;
}

static int use_unregistered(struct card *card)
{
	ptp_clock_unregister(card->clock);
	return ptp_schedule_worker(card->clock, 0);
}

const struct trial clock_trials[] = {
	{ "clock-again", register_again },
	{ "clock-foreign-function", foreign_function },
	{ "clock-changed-function", change_function },
	{ "clock-foreign-pins", foreign_pins },
	{ "clock-freed-pins", free_pins },
	{ "clock-stale", use_unregistered },
	{}
};
