# shellcheck shell=sh disable=SC2034
# Shared by the driver workouts, which run in a guest. What they print on stdout
# is the same on every run, so a confined run can be compared with an unconfined one.

MIB=1048576

fail() {
	echo "failed: $*" >&2
	exit 1
}

# Retries a command for up to 30 seconds.
await() {
	tries=300
	until "$@" >/dev/null 2>&1; do
		[ $((tries -= 1)) -gt 0 ] || fail "waiting for: $*"
		busybox usleep 100000
	done
}

checksum() {
	md5sum | cut -d ' ' -f 1
}

# Fills /tmp/sent with this many mebibytes, and sets $expected to its checksum.
make_data() {
	dd if=/dev/urandom of=/tmp/sent bs=$MIB count="$1" status=none
	expected=$(checksum </tmp/sent)
}

# Runs a command whose failure is as much a part of the driver's behaviour as its output.
show() {
	echo "\$ $*"
	"$@" 2>&1 || echo "status $?"
}

# Prints the named files of a folder.
show_files() {
	(cd "$1" && shift && show grep -H '' "$@")
}

# Under failing.sh, sets the share of allocations that fail, per million. A workout holds them
# off while it sets up, which has been tried already and would end it.
set_failing() {
	[ -z "${FAILING:-}" ] || echo "${1:-$FAILING}" >/sys/module/ringfence/parameters/fail_per_million
}

[ -z "${SPARED:-}" ] || echo "$SPARED" >/sys/module/ringfence/parameters/fail_spared

# Unloads a module with all that it needs, and loads them again.
reload() {
	modprobe -r "$1"
	[ ! -e "/sys/module/$1" ] || fail "$1 is still loaded"
	set_failing 0
	modprobe "$1"
	set_failing
	[ ! -e /sys/module/ringfence ] || [ -e "/sys/module/ringfence/holders/$1" ] ||
		fail "$1 came back unconfined"
}

# Prints the kernel's messages that match, sorted, since devices come up in parallel.
show_messages() {
	dmesg --notime | grep -wE "$1" | grep -vE '^ringfence|taint|^Kernel command line' |
		sed -E 's/0x[0-9a-f]{16}|0x\(_+ptrval_+\)/ADDRESS/' | sort -u
}

# These take the kind of file system, and a device.
make_file_system() {
	case $1 in
	minix) mkfs.minix -3 "$2" ;;
	jfs) mkfs.jfs -q "$2" ;;
	*) "mkfs.$1" "$2" ;;
	esac >/dev/null 2>&1 || fail "mkfs.$1"
}

check_file_system() {
	case $1 in
	ext4) e2fsck -fn "$2" ;;
	xfs) xfs_repair -n "$2" ;;
	f2fs | minix) "fsck.$1" -f "$2" ;;
	udf) udfinfo "$2" | grep -x integrity=closed ;;
	*) "fsck.$1" -n "$2" ;;
	esac >/tmp/checked 2>&1 || fail "$(cat /tmp/checked)"
}
