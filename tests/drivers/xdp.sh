#!/bin/sh
# A workout for XDP in a network driver with two cards:
#   ringfence run virtio_net -- tests/drivers/xdp.sh
set -eu
here=$(dirname "$0")
# shellcheck source=tests/drivers/lib.sh
. "$here/lib.sh"
# shellcheck source=tests/drivers/pair.sh
. "$here/pair.sh"

# Runs a command on the far side, while the near card has this program.
with_program() {
	program=$1
	shift
	perl "$here/xdp.pl" eth0 "$program" nsenter --net=/run/netns/far "$@"
}

echoes_received() {
	"$1" grep '^Icmp: [0-9]' /proc/net/snmp | cut -d ' ' -f 10
}

connect
with_program pass busybox ping -q -c 50 -A -s 1400 10.0.0.1 >/dev/null || fail "packets do not pass"
! with_program drop busybox ping -q -c 2 -W 1 10.0.0.1 >/dev/null || fail "packets are not dropped"

# The far side answers its own requests, which the near one never sees.
near_before=$(echoes_received near) far_before=$(echoes_received far)
with_program bounce busybox ping -q -c 20 -i 0.05 -W 1 10.0.0.1 >/dev/null || true
[ "$(echoes_received near)" = "$near_before" ] || fail "requests reached the near side"
[ "$(echoes_received far)" = $((far_before + 20)) ] || fail "requests did not come back"

carry 1 far near 10.0.0.1
echo passed
