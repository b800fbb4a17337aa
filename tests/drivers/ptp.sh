#!/bin/sh
# A workout for a network driver's hardware clock:
#   ringfence run e1000e -- tests/drivers/ptp.sh e1000e
set -eu
here=$(dirname "$0")
# shellcheck source=tests/drivers/lib.sh
. "$here/lib.sh"

use_clock() {
	await test -e /dev/ptp0
	ip link set eth0 up
	show_files /sys/class/ptp/ptp0 max_adjustment n_programmable_pins pps_available
	perl "$here/clock.pl" /dev/ptp0

	# A virtual clock reads the card's through the functions that the kernel filled in.
	echo 1 >/sys/class/ptp/ptp0/n_vclocks
	virtual=$(basename /sys/class/ptp/ptp0/ptp[0-9]*)
	await test -e "/dev/$virtual"
	perl "$here/clock.pl" "/dev/$virtual"
	echo 0 >/sys/class/ptp/ptp0/n_vclocks
}

# The driver keeps the packet until the card has stamped it, or it tires of waiting.
send_stamped() {
	ip address add 10.0.0.1/24 dev eth0
	ip neighbour add 10.0.0.2 lladdr 02:00:00:00:00:02 dev eth0
	await grep -x up /sys/class/net/eth0/operstate
	perl "$here/stamp.pl" eth0 10.0.0.2
}

use_clock
send_stamped
reload "$1"
use_clock
echo passed
