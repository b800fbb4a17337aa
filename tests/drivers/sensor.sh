#!/bin/sh
# A workout for drivers of I2C sensors, each on a chip of the kernel's i2c-stub, which is
# only registers:
#   ringfence run lm77 ds1621 -- tests/drivers/sensor.sh lm77 ds1621
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
address=0x4c
modprobe i2c-stub chip_addr=$address
bus=$(dirname "$(grep -l 'SMBus stub' /sys/bus/i2c/devices/*/name)")

for driver; do
	echo "$driver" $address >"$bus/new_device"
	chip=$(echo "$bus"/*-004c)
	[ -e "$chip/driver" ] || fail "$driver did not take its chip"
	cd "$chip"/hwmon/hwmon*
	# The limits go to the chip's registers, and the readings come from them.
	written=0
	for file in *_max *_min *_crit pwm?; do
		if [ -e "$file" ] && echo 40000 2>/dev/null >"$file"; then written=$((written + 1)); fi
	done
	readings=$(grep -sH '' ./*_* || :)
	case $readings in
	*_input:*) ;;
	*) fail "$driver gave no reading" ;;
	esac
	echo "$driver: $written limits set, readings $(echo "$readings" | checksum)"
	cd /
	echo $address >"$bus/delete_device"
	[ -z "$(ls /sys/class/hwmon)" ] || fail "$driver left its sensors behind"
done
echo passed
