#!/bin/sh
# A workout for extended matches: a filter drops the pings of one size, and no others.
#   ringfence run em_cmp em_u32 -- tests/drivers/ematch.sh em_cmp em_u32
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"

answers() {
	busybox ping -c 1 -W 1 -s "$1" 127.0.0.1 >/dev/null 2>&1
}

modprobe -a sch_ingress cls_basic act_gact
ip link set lo up
for module; do
	# 100 bytes of data make an IP packet of 128.
	case $module in
	em_cmp) match='cmp(u16 at 2 layer network eq 128)' ;;
	em_u32) match='u32(u16 128 0xffff at 2)' ;;
	*) fail "no filter for $module" ;;
	esac
	tc qdisc add dev lo clsact
	tc filter add dev lo egress basic match "$match" action drop
	for size in 56 99 101; do answers $size || fail "$module dropped $size bytes"; done
	! answers 100 || fail "$module dropped nothing"
	tc qdisc delete dev lo clsact
	await rmmod "$module"
done
echo passed
