#!/run/ringfence/bin/busybox sh
# shellcheck shell=dash disable=SC2154
# Loads the modules, runs the command, and tells the host what happened.
home=/run/ringfence
# shellcheck source=/dev/null
. $home/settings

# Retries a command for up to ten seconds.
await() {
	local tries=500
	until "$@"; do
		[ $((tries -= 1)) -gt 0 ] || return
		usleep 20000
	done
}

# Sets $port to the device of a named channel to the host.
find_port() {
	local name
	for port in /sys/class/virtio-ports/*; do
		if read -r name 2>/dev/null <"$port/name" && [ "$name" = "$1" ]; then
			port=/dev/${port##*/}
			return
		fi
	done
	return 1
}

say() {
	printf '%s\n' "$*" >&3
}

# True unless the module has drivers, and none of them has a device.
is_bound() {
	local link
	[ -d "/sys/module/$1/drivers" ] || return 0
	for link in "/sys/module/$1/drivers"/*/*/driver; do
		[ -e "$link" ] && return
	done
	return 1
}

load_modules() {
	local module error node
	for module in $modules; do
		say "doing loading $module"
		if ! error=$("$home/load/$module" 2>&1 3>&-); then
			say "failure $module did not load: ${error##*: }"
			nodes=
		fi
	done
	dmesg | sed -n "s/^[^]]*] \([^ ]*\): unknown parameter \('.*'\) ignored$/failure \1 has no parameter \2/p" >&3
	for module in $must_bind; do
		if ! await is_bound "$module"; then
			say "failure $module did not bind to a device"
			nodes=
		fi
	done
	for node in $nodes; do
		await test -e "$node" || say "failure $node did not appear"
	done
}

# A port can be opened only once, so the command gets pipes, which /dev/stdout can open again.
relay() {
	await find_port "$1"
	mkfifo "$home/$1"
	(trap '' TERM && exec cat "$home/$1" >"$port" 3>&-) &
}

is_drained() {
	! kill -0 "$stdout_relay" && ! kill -0 "$stderr_relay"
} 2>/dev/null

run_command() {
	say "doing running the command"
	relay stdout
	stdout_relay=$!
	relay stderr
	stderr_relay=$!
	await find_port stdin
	(
		cd "$folder" 2>/dev/null || cd /
		export PATH="$home/bin:$host_path:$home/applets" HOME=/tmp TMPDIR=/tmp
		export RINGFENCE_CACHE="$cache" RINGFENCE_OUT="$out"
		exec $home/command <"$port" >$home/stdout 2>$home/stderr 3>&-
	)
	say "status $?"
	# Whatever the command left running holds the pipes open.
	kill -TERM -1
	await is_drained
}

# Sends the runtime's records, and then the last message. Only the first caller does.
finish() {
	mkdir $home/finishing || return
	say "doing collecting the records"
	if [ -e /proc/ringfence ]; then
		sed 's/^/record /' /proc/ringfence >&3 || say "failure cannot read the runtime's records"
	elif [ -e $home/had-runtime ]; then
		say "failure the runtime was unloaded, and its records with it"
	fi
	say "taint $(cat /proc/sys/kernel/tainted)"
	say "$1"
}

await find_port messages || exit
exec 3>"$port"
say "doing starting"
(trap '' TERM && sleep $((deadline - $(date +%s) + 1)) && finish timeout) &

dmesg -n 7
echo $home/bin/modprobe >/proc/sys/kernel/modprobe
mount -t debugfs debugfs /sys/kernel/debug
mount -t tracefs tracefs /sys/kernel/tracing
ip link set lo up

load_modules
[ -e /proc/ringfence ] && : >$home/had-runtime
"$has_command" && run_command
finish finished

# The host ends the machine. Powering off would call into drivers after their last record.
while :; do
	sleep 60
done
