#!/bin/sh
# Runs in a guest. With no arguments, uses the adapter soundly and prints what it answers.
# Otherwise runs each trial that is named, and prints the violations so far.
set -eu
here=$(dirname "$0")
# shellcheck source=tests/drivers/lib.sh
. "$here/../drivers/lib.sh"

trial() {
	echo "$1" >/sys/module/adapter/parameters/trial
}

# Prints the word that follows a given one in a command's output.
field() {
	name=$1
	shift
	echo "$name $("$@" | tr -s ' \t' '\n' | grep -A 1 -x -m 1 "$name" | tail -n 1)"
}

use_link() {
	link=$(devlink dev)
	devlink dev flash "$link" file adapter.bin >/dev/null
	field fw devlink dev info "$link"
	devlink dev param set "$link" name pace value 7 cmode runtime
	devlink dev param set "$link" name pace value 101 cmode runtime 2>&1 | grep -o '101 is too fast'
	field value devlink dev param show "$link" name pace
	field value devlink dev param show "$link" name max_macs
	devlink dev reload "$link" action fw_activate >/dev/null
	field value devlink dev param show "$link" name pace
	field hw_addr devlink port show
	trial link-netdev
	trial link-report
	field recoveries: devlink health diagnose "$link" reporter queue
	field cause: devlink health dump show "$link" reporter queue
	devlink region new "$link/registers" snapshot 1
	devlink region new "$link/registers" snapshot 2
	field 0000000000000000 devlink region dump "$link/registers" snapshot 1
	devlink region del "$link/registers" snapshot 1
}

has_event() {
	grep . "$clock/fifo" >/tmp/event
}

use_clock() {
	clock=/sys/class/ptp/ptp0
	perl "$here/../drivers/clock.pl" /dev/ptp0
	echo 1 0 >$clock/pins/pin1
	echo 0 1 >$clock/extts_enable
	await has_event
	echo "event $(cat /tmp/event)"
}

reload_adapter() {
	rmmod adapter
	[ -z "$(devlink dev)$(ls /sys/class/ptp)" ] || fail "a devlink or a clock is left behind"
	modprobe adapter
}

mkdir /tmp/firmware
printf 0123456789 | tee /tmp/firmware/adapter.bin >/tmp/firmware/buffer.bin
printf /tmp/firmware >/sys/module/firmware_class/parameters/path

for name; do
	trial "$name" 2>/dev/null || :
	reload_adapter
	echo "$name $(grep -c '"record":"violation"' /proc/ringfence || :)"
done
[ $# = 0 ] || exit 0

use_link
for name in clock-again image image-later image-into-buffer pool-pages pool-fragments pool-skbs; do
	trial $name || fail $name
done
use_clock
reload_adapter
echo passed
