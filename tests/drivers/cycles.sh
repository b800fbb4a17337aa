#!/bin/sh
# Loads and unloads a module again and again, and fails if the runtime's memory grows:
#   ringfence run virtio_blk -- tests/drivers/cycles.sh virtio_blk CYCLES
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
module=$1 cycles=$2

used() {
	head -n 1 /proc/ringfence | sed -n "s/.*\"$1\":\([0-9]*\).*/\1/p"
}

# The shadow and the spare objects follow where the kernel happens to put things.
steady() {
	echo $(($(used domains) + $(used records)))
}

loose() {
	echo $(($(used shadow) + $(used sheets) + $(used objects)))
}

has_settled() {
	[ "$(loose)" -le $((first_loose + 256 * 1024)) ]
}

echo "cycles, the runtime's KiB, the kernel's unreclaimable slab"
for cycle in $(seq "$cycles"); do
	busybox rmmod "$module"
	"/run/ringfence/load/$module"
	[ $((cycle % (cycles / 5))) = 0 ] || continue
	: "${first_steady=$(steady)}" "${first_loose=$(loose)}"
	echo "$cycle $((($(steady) + $(loose)) / 1024)) $(grep SUnreclaim /proc/meminfo | tr -dc 0-9)"
	# A load now and then calls a function that none before it did.
	[ "$(steady)" -le $((first_steady + 1024)) ] || fail "the runtime's records grow"
	await has_settled
done
echo passed
