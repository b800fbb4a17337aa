#!/bin/sh
# Runs in a guest. Each argument is the arguments of one workload.
# Leaves the rounds' times, the kernel's symbols and the modules' addresses in $RINGFENCE_OUT.
set -eu
here=$(dirname "$0")
cd "$RINGFENCE_OUT"

if [ -e /sys/class/net/eth0 ]; then
	# shellcheck source=tests/drivers/lib.sh
	. "$here/lib.sh"
	# shellcheck source=tests/drivers/pair.sh
	. "$here/pair.sh"
	# IPv6 would send packets of its own.
	echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6
	ip netns add far
	far sh -c 'echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6'
	connect
fi

if [ -e /sys/fs/ext4 ]; then
	mkfs.ext4 -q -b 4096 -E lazy_itable_init=0 /dev/vda
	mkdir /tmp/files
	mount -o commit=1000 /dev/vda /tmp/files
fi

grep -H '' /sys/module/*/sections/.text >sections
cat /proc/kallsyms >/tmp/symbols
cp /tmp/symbols symbols

for workload in "$@"; do
	# shellcheck disable=SC2086
	"$here/workload" $workload
	if [ -e /proc/ringfence ]; then
		grep MemFree /proc/meminfo >>memory
		head -n 1 /proc/ringfence >>memory
	fi
done >/tmp/times
cp /tmp/times times
