#!/bin/sh
# A workout for a network driver with two cards on one hub:
#   ringfence run e1000 -- tests/drivers/net.sh e1000 [MEBIBYTES]
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/drivers/pair.sh
. "$(dirname "$0")/pair.sh"
driver=$1

describe() {
	for query in --driver --show-features --show-ring --show-pause --show-coalesce \
		--show-channels --show-permaddr --eeprom-dump; do
		show ethtool $query eth0
	done
	show ethtool eth0
	show ethtool --statistics eth0 | cut -d : -f 1
	show_files /sys/class/net/eth0 address carrier duplex flags mtu speed tx_queue_len
	show ls /sys/class/net/eth0/queues "/sys/module/$driver/parameters"
}

connect
carry "${2:-64}" near far 10.0.0.2
describe

ip link set eth0 down
far ip link set eth1 down
show ip link set eth0 mtu 1400
show ip link set eth0 address 02:00:00:00:00:01
show ip link set eth0 promisc on
show ip maddress add 01:00:5e:00:00:2a dev eth0
far ip neighbour flush all
bring_up
carry 2 far near 10.0.0.1
describe

reload "$driver"
connect
carry 2 near far 10.0.0.2
describe

show_messages "$driver|eth[01]"
echo passed
