#!/bin/sh
# A workout for a block driver with one empty disk:
#   ringfence run nvme -- tests/drivers/block.sh nvme nvme0n1 [MEBIBYTES]
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
driver=$1 disk=$2 size=${3:-64}

# Runs dd on the two halves of the data at once, on the first CPU and on the last.
in_halves() {
	block=$1
	shift
	blocks=$((size * MIB / block / 2))
	set -- dd status=none conv=notrunc bs="$block" count=$blocks "$@"
	taskset -c 0 "$@" &
	taskset -c $(($(nproc) - 1)) "$@" skip=$blocks seek=$blocks
	wait $!
}

# Writes fresh data in blocks of this size.
write_disk() {
	make_data "$size"
	in_halves "$1" if=/tmp/sent of="/dev/$disk" oflag=direct
	sync "/dev/$disk"
}

# Reads it back from the device, in blocks of this size.
check_disk() {
	await test -e "/sys/block/$disk" -a -b "/dev/$disk"
	rm -f /tmp/received
	in_halves "$1" if="/dev/$disk" of=/tmp/received iflag=direct
	[ "$(checksum </tmp/received)" = "$expected" ] || fail "the checksums differ"
	echo "carried $size MiB"
}

describe() {
	show_files "/sys/block/$disk" size ro removable
	show_files "/sys/block/$disk/queue" logical_block_size max_hw_sectors_kb max_segments \
		nr_requests write_cache discard_max_bytes write_zeroes_max_bytes
	show ls "/sys/block/$disk/" "/sys/block/$disk/mq" "/sys/block/$disk/device/"
	case $driver in
	nvme) show_files "/sys/block/$disk" nsid wwid device/model device/serial device/state ;;
	*) show_files "/sys/block/$disk" serial cache_type ;;
	esac
}

# Switches on the driver's trace events, resets the controller, and reads through both.
trace_a_reset() {
	trace=/sys/kernel/tracing
	[ -e $trace/events ] || mount -t tracefs tracefs $trace
	# This would patch the running scheduler, which can crash an emulated guest with two CPUs.
	echo 0 >$trace/options/record-cmd
	echo 1 >$trace/events/nvme/enable
	echo 1 >"/sys/block/$disk/device/reset_controller"
	dd if="/dev/$disk" of=/dev/null bs=4096 count=1 iflag=direct status=none
	echo 0 >$trace/events/nvme/enable
	grep -oE 'nvme_(setup_cmd|sq|complete_rq):|nvme_cmd_read' $trace/trace | sort -u
}

write_disk $MIB
check_disk 65536
describe
[ "$driver" != nvme ] || trace_a_reset

# Down and up: the driver lets go of the device, and takes it again.
bus=$(echo "/sys/module/$driver/drivers"/*)
device=$(basename "$(dirname "$bus"/*/driver)")
echo "$device" >"$bus/unbind"
[ ! -e "/sys/block/$disk" ] || fail "$disk is still there"
echo "$device" >"$bus/bind"
size=2
expected=$(head -c $((size * MIB)) /tmp/sent | checksum)
check_disk 4096
echo mq-deadline >"/sys/block/$disk/queue/scheduler"
write_disk 4096
describe

reload "$driver"
check_disk 16384
show blkdiscard --force --zeroout --length $MIB "/dev/$disk"
cmp -n $MIB "/dev/$disk" /dev/zero
show blkdiscard --force --length $MIB "/dev/$disk"
describe

show_messages "${driver}[0-9]*|$disk"
echo passed
