#!/bin/sh
# A workout for the kernel's test of its firmware loader:
#   ringfence run test_firmware -- tests/drivers/firmware.sh
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
test=/sys/devices/virtual/misc/test_firmware

set_to() {
	printf %s "$2" >"$test/$1"
}

expect() {
	[ "$(checksum <"$2")" = "$(checksum <"$3")" ] || fail "$1: the contents differ"
	echo "$1: loaded"
}

# Makes four requests at once, with these settings on.
batch() {
	trigger=$1
	shift
	set_to reset 1
	set_to config_name batch.bin
	for setting; do set_to "config_$setting" 1; done
	set_to "$trigger" 1
	set_to config_read_fw_idx 3
	expect "$trigger $*" /tmp/firmware/batch.bin $test/read_firmware
	set_to release_all_firmware 1
}

mkdir /tmp/firmware
printf /tmp/firmware >/sys/module/firmware_class/parameters/path
head -c 100000 /dev/urandom >/tmp/firmware/large.bin
head -c 500 /dev/urandom >/tmp/firmware/batch.bin

for trigger in trigger_request trigger_async_request; do
	set_to $trigger large.bin
	expect $trigger /tmp/firmware/large.bin /dev/test_firmware
	! set_to $trigger missing.bin 2>/dev/null || fail "$trigger found a file that is missing"
done

# The kernel refuses a buffer for a file that the device has had in another way.
batch trigger_batched_requests into_buf
batch trigger_batched_requests into_buf partial
batch trigger_batched_requests
batch trigger_batched_requests sync_direct
batch trigger_batched_requests_async

set_to trigger_request large.bin
reload test_firmware
echo passed
