#!/bin/sh
# A workout for protocol families: each carries data through its sockets, is loaded again, and repeats it.
#   ringfence run vsock_loopback -- tests/drivers/socket.sh vsock_loopback
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"

is_unused() {
	[ "$(cat "/sys/module/$1/refcnt")" = 0 ]
}

for module; do
	perl "$(dirname "$0")/socket.pl" "$module"
	await is_unused "$module"
	reload "$module"
	perl "$(dirname "$0")/socket.pl" "$module"
done
echo passed
