// SPDX-License-Identifier: GPL-2.0-only
/* A devlink with versions, two parameters, a port, a health reporter and a region. */
#include <linux/etherdevice.h>
#include <linux/rtnetlink.h>
#include <linux/vmalloc.h>

#include "adapter.h"

#define REGION_SIZE 16
#define MAX_PACE 100

enum { PACE = DEVLINK_PARAM_GENERIC_ID_MAX + 1 };

static int get_info(struct devlink *link, struct devlink_info_req *request,
		    struct netlink_ext_ack *ack)
{
	struct card *card = devlink_priv(link);
	char version[12];

	snprintf(version, sizeof(version), "%u", card->flashed);
	return devlink_info_serial_number_put(request, "1234") ?:
	       devlink_info_version_running_put(request, "fw", version);
}

static int flash(struct devlink *link, struct devlink_flash_update_params *request,
		 struct netlink_ext_ack *ack)
{
	struct card *card = devlink_priv(link);

	devlink_flash_update_status_notify(link, "Writing", NULL, 0, 0);
	card->flashed = request->fw->size;
	return 0;
}

/* The lock is held from one call to the next. */
static int reload_down(struct devlink *link, bool moves, enum devlink_reload_action action,
		       enum devlink_reload_limit limit, struct netlink_ext_ack *ack)
{
	rtnl_lock();
	return 0;
}

static int reload_up(struct devlink *link, enum devlink_reload_action action,
		     enum devlink_reload_limit limit, u32 *done, struct netlink_ext_ack *ack)
{
	struct card *card = devlink_priv(link);
	union devlink_param_value value;

	rtnl_unlock();
	*done = BIT(action);
	if (!devl_param_driverinit_value_get(link, DEVLINK_PARAM_GENERIC_ID_MAX_MACS, &value))
		card->pace = value.vu32;
	return 0;
}

static const struct devlink_ops link_ops = {
	.info_get = get_info,
	.flash_update = flash,
	.reload_actions = BIT(DEVLINK_RELOAD_ACTION_FW_ACTIVATE),
	.reload_down = reload_down,
	.reload_up = reload_up,
};

static int get_pace(struct devlink *link, u32 id, struct devlink_param_gset_ctx *context)
{
	context->val.vu32 = ((struct card *)devlink_priv(link))->pace;
	return 0;
}

static int set_pace(struct devlink *link, u32 id, struct devlink_param_gset_ctx *context,
		    struct netlink_ext_ack *ack)
{
	((struct card *)devlink_priv(link))->pace = context->val.vu32;
	return 0;
}

static int check_pace(struct devlink *link, u32 id, union devlink_param_value value,
		      struct netlink_ext_ack *ack)
{
	if (value.vu32 <= MAX_PACE)
		return 0;
	NL_SET_ERR_MSG_FMT(ack, "%u is too fast", value.vu32);
	return -ERANGE;
}

static const struct devlink_param parameters[] = {
	DEVLINK_PARAM_GENERIC(MAX_MACS, BIT(DEVLINK_PARAM_CMODE_DRIVERINIT), NULL, NULL, NULL),
	DEVLINK_PARAM_DRIVER(PACE, "pace", DEVLINK_PARAM_TYPE_U32, BIT(DEVLINK_PARAM_CMODE_RUNTIME),
			     get_pace, set_pace, check_pace),
};

static int get_address(struct devlink_port *port, u8 *address, int *length,
		       struct netlink_ext_ack *ack)
{
	memset(address, 2, ETH_ALEN);
	*length = ETH_ALEN;
	return 0;
}

static const struct devlink_port_ops port_ops = { .port_fn_hw_addr_get = get_address };

static int recover(struct devlink_health_reporter *reporter, void *context,
		   struct netlink_ext_ack *ack)
{
	((struct card *)devlink_health_reporter_priv(reporter))->recoveries++;
	return 0;
}

static int diagnose(struct devlink_health_reporter *reporter, struct devlink_fmsg *message,
		    struct netlink_ext_ack *ack)
{
	struct card *card = devlink_health_reporter_priv(reporter);

	devlink_fmsg_u32_pair_put(message, "recoveries", card->recoveries);
	return 0;
}

static int dump(struct devlink_health_reporter *reporter, struct devlink_fmsg *message,
		void *context, struct netlink_ext_ack *ack)
{
	devlink_fmsg_string_pair_put(message, "cause", context ?: "none");
	return 0;
}

static const struct devlink_health_reporter_ops reporter_ops = {
	.name = "queue",
	.recover = recover,
	.diagnose = diagnose,
	.dump = dump,
};

static int snapshot(struct devlink *link, const struct devlink_region_ops *ops,
		    struct netlink_ext_ack *ack, u8 **data)
{
	*data = vmalloc(REGION_SIZE);
	if (!*data)
		return -ENOMEM;
	memset(*data, 0xab, REGION_SIZE);
	return 0;
}

static const struct devlink_region_ops region_ops = {
	.name = "registers",
	.snapshot = snapshot,
	.destructor = vfree,
};

static struct devlink *new_link(struct pci_dev *pdev)
{
	return devlink_alloc(&link_ops, sizeof(struct card), &pdev->dev);
}

struct card *link_start(struct pci_dev *pdev)
{
	struct devlink_port_attrs attributes = { .flavour = DEVLINK_PORT_FLAVOUR_PHYSICAL };
	union devlink_param_value macs = { .vu32 = 8 };
	struct devlink *link = new_link(pdev);
	struct card *card;
	int error;

	if (!link)
		return ERR_PTR(-ENOMEM);
	card = devlink_priv(link);
	card->pdev = pdev;
	devl_lock(link);
	error = devl_params_register(link, parameters, ARRAY_SIZE(parameters));
	if (error)
		goto free;
	devl_param_driverinit_value_set(link, DEVLINK_PARAM_GENERIC_ID_MAX_MACS, macs);
	devlink_port_attrs_set(&card->port, &attributes);
	error = devl_port_register_with_ops(link, &card->port, 0, &port_ops);
	if (error)
		goto remove_parameters;
	card->reporter = devl_health_reporter_create(link, &reporter_ops, 0, card);
	error = PTR_ERR_OR_ZERO(card->reporter);
	if (error)
		goto remove_port;
	card->region = devl_region_create(link, &region_ops, 2, REGION_SIZE);
	error = PTR_ERR_OR_ZERO(card->region);
	if (error)
		goto remove_reporter;
	devl_register(link);
	devl_unlock(link);
	return card;

remove_reporter:
	devl_health_reporter_destroy(card->reporter);
remove_port:
	devl_port_unregister(&card->port);
remove_parameters:
	devl_params_unregister(link, parameters, ARRAY_SIZE(parameters));
free:
	devl_unlock(link);
	devlink_free(link);
	return ERR_PTR(error);
}

void link_stop(struct card *card)
{
	struct devlink *link = priv_to_devlink(card);

	devlink_unregister(link);
	devlink_region_destroy(card->region);
	devlink_health_reporter_destroy(card->reporter);
	devlink_port_unregister(&card->port);
	devlink_params_unregister(link, parameters, ARRAY_SIZE(parameters));
	devlink_free(link);
}

static int report(struct card *card)
{
	return devlink_health_report(card->reporter, "A queue is stuck", "stuck");
}

static const struct net_device_ops no_ops;

static int attach(struct devlink_port *port)
{
	struct net_device *dev = alloc_etherdev(0);
	int error;

	if (!dev)
		return -ENOMEM;
	dev->netdev_ops = &no_ops;
	SET_NETDEV_DEVLINK_PORT(dev, port);
	error = register_netdev(dev);
	if (!error) {
		error = port->type_eth.netdev == dev ? 0 : -ENOLINK;
		unregister_netdev(dev);
	}
	free_netdev(dev);
	return error;
}

static int attach_port(struct card *card)
{
	return attach(&card->port);
}

static int attach_forged_port(struct card *card)
{
	return attach((void *)card->pins);
}

static int write_freed(struct card *card)
{
	struct devlink *link = new_link(card->pdev);
	struct card *other;

	if (!link)
		return -ENOMEM;
	other = devlink_priv(link);
	WRITE_ONCE(other->pace, 1);
	devlink_free(link);
	WRITE_ONCE(other->pace, 2);
	return 0;
}

/* With the lock held, which unloading needs. */
static int overrun(struct card *card)
{
	devl_lock(priv_to_devlink(card));
	WRITE_ONCE(*(u8 *)(card + 1), 0);
	devl_unlock(priv_to_devlink(card));
	return 0;
}

static int underrun(struct card *card)
{
	WRITE_ONCE(((u16 *)card)[-1], 0);
	return 0;
}

static int free_registered(struct card *card)
{
	devlink_free(priv_to_devlink(card));
	return 0;
}

static int forge(struct card *card)
{
	devlink_register(priv_to_devlink(&card->time));
	return 0;
}

static int write_port(struct card *card)
{
	WRITE_ONCE(card->port.ops, NULL);
	return 0;
}

static int use_destroyed_reporter(struct card *card)
{
	devlink_health_reporter_destroy(card->reporter);
	return report(card);
}

static int write_snapshot(struct card *card)
{
	u8 *data = vzalloc(REGION_SIZE);
	int error;

	if (!data)
		return -ENOMEM;
	error = devlink_region_snapshot_id_get(priv_to_devlink(card), &card->pace) ?:
		devlink_region_snapshot_create(card->region, data, card->pace);
	WRITE_ONCE(*data, 1);
	return error;
}

const struct trial link_trials[] = {
	{ "link-report", report },
	{ "link-netdev", attach_port },
	{ "link-forged-port", attach_forged_port },
	{ "link-written-late", write_freed },
	{ "link-overrun", overrun },
	{ "link-underrun", underrun },
	{ "link-freed-early", free_registered },
	{ "link-forged", forge },
	{ "link-port-written", write_port },
	{ "link-stale-reporter", use_destroyed_reporter },
	{ "link-snapshot-written", write_snapshot },
	{}
};
