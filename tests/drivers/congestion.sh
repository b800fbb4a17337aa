#!/bin/sh
# A workout for TCP congestion control: a stream under each algorithm, on a path that loses packets.
#   ringfence run tcp_bbr -- tests/drivers/congestion.sh tcp_bbr
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/drivers/pair.sh
. "$(dirname "$0")/pair.sh"

resent() {
	awk '/^Tcp: [0-9]/ { print $13 }' /proc/net/snmp
}

modprobe -a veth sch_netem
ip link add eth0 gso_max_segs 1 type veth peer name eth1
connect
tc qdisc add dev eth0 root netem delay 1ms loss 2%

for module; do
	ip route replace 10.0.0.2 dev eth0 congctl "${module#tcp_}"
	before=$(resent)
	printf '%s ' "$module"
	carry 1 near far 10.0.0.2
	[ "$(resent)" -gt "$before" ] || fail "$module met no loss"
done

ip link delete eth0
for module; do
	[ ! -e "/sys/module/$module" ] || await rmmod "$module"
done
echo passed
