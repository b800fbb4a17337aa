#!/bin/sh
# A workout for queueing disciplines: each drops what is over its limit, and carries a stream.
#   ringfence run sch_hhf --device e1000 --device e1000 -- tests/drivers/qdisc.sh sch_hhf
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/drivers/pair.sh
. "$(dirname "$0")/pair.sh"

# The fragments of a large ping come faster than the card takes them.
overrun() {
	busybox ping -c 1 -W 1 -s 60000 10.0.0.2 || true
	tc -s qdisc show dev eth0 | grep -q 'dropped [1-9]'
}

modprobe e1000
connect
# The card takes one packet at a time, so the rest wait in the discipline.
echo 0 >/sys/class/net/eth0/queues/tx-0/byte_queue_limits/limit_max

for module; do
	kind=${module#sch_}
	tc qdisc add dev eth0 root "$kind" limit 2
	await overrun
	# So short a target has CoDel drop from the head of its queue too.
	[ "$kind" != codel ] || tc qdisc change dev eth0 root codel target 2us interval 20us
	tc qdisc change dev eth0 root "$kind" limit 100
	carry 2 near far 10.0.0.2
	tc -s qdisc show dev eth0 | grep -qE 'Sent [0-9]{7}' || fail "$kind sent too little"
	tc qdisc delete dev eth0 root
	await rmmod "$module"
done
echo passed
