#!/bin/sh
# A workout for dm-writeboost, with the two halves of an empty disk as its store and its cache:
#   ringfence run --kernel 6.1 /usr/src/dm-writeboost-* --disk 64M -- tests/drivers/writeboost.sh
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"

map() {
	dmsetup create --noudevsync "$1" --table "0 65536 $2"
}

map store "linear /dev/vda 0"
map cache "linear /dev/vda 65536"
map boosted "writeboost /dev/dm-0 /dev/dm-1 2 writeback_threshold 70"
await test -b /dev/dm-2
make_data 4
dd if=/tmp/sent of=/dev/dm-2 bs=65536 oflag=direct conv=fsync status=none
[ "$(dd if=/dev/dm-2 bs=$MIB count=4 iflag=direct status=none | checksum)" = "$expected" ] ||
	fail "the cached data differs"

# This writes the cache back.
dmsetup message boosted 0 drop_caches
dmsetup remove --noudevsync boosted
[ "$(dd if=/dev/vda bs=$MIB count=4 iflag=direct status=none | checksum)" = "$expected" ] ||
	fail "the stored data differs"
dmsetup remove --noudevsync cache store
reload dm_writeboost
echo passed
