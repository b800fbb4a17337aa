#!/bin/sh
# A workout for a disk that has no hardware:
#   ringfence run loop -- tests/drivers/softdisk.sh loop
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
module=$1

attach() {
	case $module in
	brd) disk=/dev/ram0 ;;
	loop) disk=/dev/loop0 && truncate -s 8M /tmp/backing && losetup $disk /tmp/backing ;;
	null_blk) disk=/dev/nullb0 ;;
	scsi_debug) disk=/dev/sda ;;
	zram) disk=/dev/zram0 && echo 8M >/sys/block/zram0/disksize ;;
	esac
	await test -b $disk
}

use_disk() {
	attach
	seq 1000000 | head -c $((2 * MIB)) >/tmp/text
	make_data 2
	cat /tmp/text /tmp/sent >/tmp/both
	dd if=/tmp/both of=$disk bs=65536 oflag=direct conv=fsync status=none
	dd if=$disk bs=4096 count=1024 iflag=direct status=none | cmp - /tmp/both
	blkdiscard --force --zeroout --length $MIB $disk 2>/dev/null
	cmp -n $MIB $disk /dev/zero
	[ "$module" != loop ] || losetup --detach $disk
}

use_disk
reload "$module"
use_disk
echo passed
