#!/bin/sh
# A workout for dm-crypt, on an empty disk:
#   ringfence run dm_crypt --disk 64M -- tests/drivers/crypt.sh
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
key=$(printf '0123456789abcdef%.0s' 1 2 3 4)

# Two targets, so that some requests are split between them.
open_disk() {
	printf '%s\n' "0 4001 crypt aes-cbc-plain64 $key 0 /dev/vda 0" \
		"4001 28767 linear /dev/vda 8192" | dmsetup create --noudevsync secret
	await test -b /dev/dm-0
}

open_disk
make_data 8
dd if=/tmp/sent of=/dev/dm-0 bs=$MIB oflag=direct conv=fsync status=none
dmsetup suspend --noudevsync secret
dmsetup resume --noudevsync secret
dmsetup status secret
dmsetup remove --noudevsync secret
! cmp -s -n 512 /tmp/sent /dev/vda || fail "the disk holds plain text"

reload dm_crypt
open_disk
[ "$(head -c $((8 * MIB)) /dev/dm-0 | checksum)" = "$expected" ] || fail "the checksums differ"
dmsetup remove --noudevsync secret
echo passed
