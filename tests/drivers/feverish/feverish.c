// SPDX-License-Identifier: GPL-2.0-only
/* A temperature sensor on an I2C bus. Its `fault` happens at the next reading, or at unload. */
#include <linux/hwmon.h>
#include <linux/i2c.h>
#include <linux/module.h>

enum { NONE, READDRESS, SHORT_BUFFER, FORGED_CLIENT, PAST_THE_VALUE, USE_AFTER_UNBIND };

static int fault;
module_param(fault, int, 0644);

struct sensor {
	struct i2c_client *client;
	struct hwmon_chip_info chip;
	u8 block[I2C_SMBUS_BLOCK_MAX - 1];
};

static struct sensor *last;
static struct i2c_client forged;

static int feverish_read(struct device *dev, enum hwmon_sensor_types type, u32 attribute,
			 int channel, long *value)
{
	struct sensor *sensor = dev_get_drvdata(dev);

	if (fault == READDRESS)
		WRITE_ONCE(sensor->client->addr, 0x50);
	if (fault == SHORT_BUFFER)
		i2c_smbus_read_block_data(sensor->client, 0, sensor->block + 8);
	if (fault == FORGED_CLIENT)
		i2c_smbus_read_byte(&forged);
	WRITE_ONCE(value[fault == PAST_THE_VALUE], 41000);
	return 0;
}

static umode_t feverish_mode(const void *data, enum hwmon_sensor_types type, u32 attribute,
			     int channel)
{
	return 0444;
}

static const struct hwmon_ops ops = { .is_visible = feverish_mode, .read = feverish_read };
static const struct hwmon_channel_info *const channels[] = {
	HWMON_CHANNEL_INFO(temp, HWMON_T_INPUT), NULL
};

static int feverish_probe(struct i2c_client *client)
{
	struct sensor *sensor = devm_kzalloc(&client->dev, sizeof(*sensor), GFP_KERNEL);
	struct device *dev;

	if (!sensor)
		return -ENOMEM;
	last = sensor;
	sensor->client = client;
	sensor->chip = (struct hwmon_chip_info){ .ops = &ops, .info = channels };
	dev = devm_hwmon_device_register_with_info(&client->dev, "feverish", sensor, &sensor->chip,
						   NULL);
	/* The kernel must not be left to follow this. */
	WRITE_ONCE(sensor->chip.ops, NULL);
	return PTR_ERR_OR_ZERO(dev);
}

static const struct i2c_device_id names[] = { { "feverish" }, {} };
static struct i2c_driver driver = {
	.driver.name = "feverish", .probe = feverish_probe, .id_table = names,
};

static int __init feverish_init(void)
{
	return i2c_add_driver(&driver);
}
module_init(feverish_init);

static void __exit feverish_exit(void)
{
	i2c_del_driver(&driver);
	if (fault == USE_AFTER_UNBIND)
		WRITE_ONCE(last->client, NULL);
}
module_exit(feverish_exit);

MODULE_DESCRIPTION("Breaks the I2C bus's rules on request");
MODULE_LICENSE("GPL");
