#!/bin/sh
# A workout for a watchdog, which resets the guest unless the driver feeds it and then stops it:
#   ringfence run i6300esb --param i6300esb.heartbeat=4 -- tests/drivers/watchdog.sh i6300esb
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
dog=/sys/class/watchdog/watchdog0

# Keeps it running for this many seconds. A "V" lets closing the file stop it.
feed() {
	await test -c /dev/watchdog0
	exec 3>/dev/watchdog0
	[ "$(cat $dog/state)" = active ] || fail "it did not start"
	for _ in $(seq "$1"); do
		sleep 1
		printf . >&3
	done
	printf V >&3
	exec 3>&-
	[ "$(cat $dog/state)" = inactive ] || fail "it did not stop"
}

feed $(($(cat $dog/timeout) + 2))
show_files $dog identity timeout nowayout
reload "$1"
feed 1
echo passed
