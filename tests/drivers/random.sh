#!/bin/sh
# A workout for a hardware random number generator:
#   ringfence run virtio_rng -- tests/drivers/random.sh virtio_rng
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"

draw() {
	await grep -q "$1" /sys/class/misc/hw_random/rng_current
	dd if=/dev/hwrng of=/tmp/drawn bs=4096 count=16 iflag=fullblock status=none
	[ "$(busybox gzip </tmp/drawn | wc -c)" -gt 65536 ] || fail "the bytes are not random"
	echo "drew 64 KiB"
}

draw "$1"
reload "$1"
draw "$1"
echo passed
