#!/bin/sh
# A workout for the CRC-16 library, with which ext4, unconfined, guards its group descriptors:
#   ringfence run crc16 --disk 32M -- tests/drivers/checksum.sh
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"

modprobe ext4
mke2fs -q -t ext4 -O ^metadata_csum,uninit_bg /dev/vda
mkdir /run/disk
mount /dev/vda /run/disk
make_data 10
cp /tmp/sent /run/disk
umount /run/disk
e2fsck -fn /dev/vda >/run/verdict 2>&1 || fail "$(cat /run/verdict)"
! grep -i checksum /run/verdict || fail "the checksums differ"
echo passed
