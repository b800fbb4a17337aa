#!/bin/sh
# A workout for a device-mapper target, on an empty disk:
#   ringfence run dm_delay --disk 64M -- tests/drivers/target.sh dm_delay
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
module=$1 sectors=8192 disk=/dev/mapper/tried

map() {
	dmsetup create --noudevsync "$1" --table "0 ${3:-$sectors} $2"
	dmsetup mknodes "$1"
}

open_disk() {
	map lower "linear /dev/vda 0" 16384
	map upper "linear /dev/vda 16384" 16384
	lower=/dev/mapper/lower upper=/dev/mapper/upper
	case $module in
	dm_delay) map tried "delay $lower 0 2" ;;
	dm_era) map tried "era $upper $lower 128" ;;
	dm_flakey) map tried "flakey $lower 0 1000 1" ;;
	dm_log_writes) map tried "log-writes $lower $upper" ;;
	dm_mirror) map tried "mirror core 2 1024 nosync 2 $lower 0 $upper 0" ;;
	dm_round_robin) map tried "multipath 2 queue_mode bio 0 1 1 round-robin 0 1 1 $lower 1" ;;
	dm_snapshot) map tried "snapshot $lower $upper P 8" ;;
	dm_switch) map tried "switch 2 128 0 $lower 0 $upper 0" ;;
	dm_thin_pool)
		map pool "thin-pool $upper $lower 128 0" 16384
		dmsetup message pool 0 create_thin 1 2>/dev/null || :
		map tried "thin /dev/mapper/pool 1"
		;;
	dm_unstripe) map tried "unstriped 2 128 1 $lower 0" ;;
	esac
}

close_disk() {
	for name in tried pool upper lower; do
		[ ! -e /dev/mapper/$name ] || dmsetup remove --noudevsync --retry $name
	done
	dmsetup mknodes
}

open_disk
make_data 4
dd if=/tmp/sent of=$disk bs=65536 oflag=direct conv=fsync status=none
dmsetup suspend --noudevsync tried
dmsetup resume --noudevsync tried
dmsetup status tried
dmsetup table tried
close_disk

reload "$module"
open_disk
[ "$(checksum <$disk)" = "$expected" ] || fail "the checksums differ"
close_disk
echo passed
