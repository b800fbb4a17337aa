#!/bin/sh
# A workout for a disk that has no hardware:
#   ringfence run scsi_debug sd_mod -- tests/drivers/softdisk.sh scsi_debug
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
module=$1 disk=/dev/sda

use_disk() {
	await test -b $disk
	seq 1000000 | head -c $((2 * MIB)) >/tmp/text
	make_data 2
	cat /tmp/text /tmp/sent >/tmp/both
	dd if=/tmp/both of=$disk bs=65536 oflag=direct conv=fsync status=none
	dd if=$disk bs=4096 count=1024 iflag=direct status=none | cmp - /tmp/both
	blkdiscard --force --zeroout --length $MIB $disk 2>/dev/null
	cmp -n $MIB $disk /dev/zero
}

use_disk
reload "$module"
use_disk
echo passed
