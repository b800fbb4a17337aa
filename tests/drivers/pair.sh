# shellcheck shell=sh disable=SC2154
# Traffic between eth0 (near, 10.0.0.1) and eth1 (far, 10.0.0.2). Needs lib.sh.

near() {
	"$@"
}

# The second card has a namespace of its own, so that packets have to cross the hub.
far() {
	nsenter --net=/run/netns/far "$@"
}

bring_up() {
	set_failing 0
	ip link set eth0 up
	far ip link set eth1 up
	await busybox ping -c 1 -W 1 10.0.0.2
	set_failing
}

connect() {
	[ -e /run/netns/far ] || ip netns add far
	await test -e /sys/class/net/eth1
	ip link set eth1 netns far
	ip address add 10.0.0.1/24 dev eth0
	far ip address add 10.0.0.2/24 dev eth1
	bring_up
}

is_listening() {
	"$1" ss -Hltn | grep -q ":$port"
}

# Sends mebibytes ($1) from one side ($2) to the other ($3), which has this address ($4).
port=5000
carry() {
	port=$((port + 1))
	make_data "$1"
	"$3" busybox nc -l -p $port -e sh -c 'cat >/tmp/received' &
	await is_listening "$3"
	"$2" busybox nc "$4" $port </tmp/sent
	wait $!
	[ "$(checksum </tmp/received)" = "$expected" ] || fail "the checksums differ"
	echo "carried $1 MiB"
}
