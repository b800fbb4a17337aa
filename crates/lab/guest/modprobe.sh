#!/bin/sh
# shellcheck disable=SC2154
# The host's modprobe, on the guest kernel's modules, with the staged files in place of theirs.
# shellcheck source=/dev/null
. /run/ringfence/settings
exec "$host_modprobe" --dirname "$kernel_root" --config /run/ringfence/modprobe.conf "$@"
