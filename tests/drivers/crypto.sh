#!/bin/sh
# A workout for hashes and block ciphers. Each algorithm of each module must pass the kernel's
# known-answer tests, and then serve user space.
#   ringfence run md4 twofish_generic -- tests/drivers/crypto.sh md4 twofish_generic
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"

modprobe -a algif_hash algif_skcipher
perl "$(dirname "$0")/crypto.pl" "$@"
# The kernel keeps some algorithms for its own use.
for module; do
	[ "$(cat "/sys/module/$module/refcnt")" != 0 ] || rmmod "$module"
done
echo passed
