#!/bin/sh
# Takes modules down their error paths. What fails does not matter; a violation or a warning does.
#   ringfence run MODULE... --fail-allocations 0% [--bad-sectors 12345] -- \
#           tests/drivers/failing.sh [WORKOUT...]
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
# Those that were loaded after the runtime, newest first.
modules=$(sed '/^ringfence /,$d; s/ .*//' /proc/modules)
knobs=/sys/module/ringfence/parameters
BAD_SECTOR=12345
# Past this many, the allocations of a start are alike (one for each buffer), and are sampled.
EVERY_ONE=32

failed() {
	head -n 1 /proc/ringfence | sed 's/.*"failed_allocations":\([0-9]*\).*/\1/'
}

pci_devices() {
	for module in $modules; do
		for link in "/sys/module/$module/drivers"/*/*/driver; do
			realpath -q "${link%/*}" | grep -oE '0000:[0-9a-f:.]{7}' | tail -n 1
		done
	done | sort -u
}

# The kernel takes some algorithms for its own use.
is_kept() {
	grep -qx "module *: $1" /proc/crypto && [ "$(cat "/sys/module/$1/refcnt")" != 0 ]
}

# A probe that fails can leave its device in a state that the next one refuses.
unload() {
	# A module can be in use by an older one, which asked for it as it loaded.
	for module in $modules; do
		busybox rmmod "$module" 2>/dev/null || :
	done
	for module in $modules; do
		[ ! -e "/sys/module/$module" ] || is_kept "$module" || busybox rmmod "$module"
	done
	for device in $devices; do
		echo 1 >"/sys/bus/pci/devices/$device/remove"
	done
	[ -z "$devices" ] || echo 1 >/sys/bus/pci/rescan
}

disks() {
	for disk in /dev/nvme0n1 /dev/[sv]da; do
		! realpath -q "/sys/block/${disk##*/}" | grep -q /pci || echo "$disk"
	done
}

# Loads the modules, and has their devices set up all that they need.
start() {
	for module in $oldest_first; do
		"/run/ringfence/load/$module" 2>/dev/null || :
	done
	for card in /sys/class/net/eth*; do
		[ ! -e "$card" ] || ip link set "${card##*/}" up || :
	done
	[ -z "$had_disks" ] || busybox usleep 300000
}

oldest_first=$(echo "$modules" | tac) devices=$(pci_devices) had_disks=$(disks)
for disk in $had_disks; do
	sector="bs=512 count=1 status=none"
	# shellcheck disable=SC2086
	if dd $sector if="$disk" of=/dev/null iflag=direct skip=$BAD_SECTOR ||
		dd $sector if=/dev/zero of="$disk" oflag=direct seek=$BAD_SECTOR; then
		fail "$disk has no bad sector"
	fi
	# shellcheck disable=SC2086
	dd $sector if="$disk" of=/dev/null iflag=direct skip=$((BAD_SECTOR + 1))
done

# Each allocation of the start fails in turn, until there is none left to fail.
nth=1
while :; do
	unload
	before=$(failed)
	echo $nth >$knobs/fail_nth
	start
	echo 0 >$knobs/fail_nth
	[ "$(failed)" -gt "$before" ] || break
	nth=$((nth < EVERY_ONE ? nth + 1 : nth * 3 / 2))
done
[ "$(disks)" = "$had_disks" ] || await test -b "$had_disks"
echo "$(failed) starts failed"

if [ $# -gt 0 ]; then
	export FAILING=20000
	set_failing $FAILING
	timeout -k 5 120 "$@" >/dev/null || echo "the workout ended early"
	set_failing 0
fi
echo passed
