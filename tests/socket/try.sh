#!/bin/sh
# Has parrot commit each of its faults. The last leaves a sock behind, which keeps the module loaded.
set -eu

# Setting an option takes the sock's lock, so it would hang if unwinding had left that held.
speak() {
	perl -MSocket -e '
		socket(my $parrot, 23, SOCK_DGRAM, 0) or die "socket: $!";
		my $heard = "nothing";
		if (send($parrot, "hello", 0) && send($parrot, "never read", 0)) {
			recv($parrot, $heard, 16, $_) for MSG_PEEK, 0;
		}
		setsockopt($parrot, SOL_SOCKET, SO_KEEPALIVE, 1) or die "setsockopt: $!";
		print "$heard\n";'
}

ip link set lo up
for fault in 0 1 2 3 4 5 6; do
	echo $fault >/sys/module/parrot/parameters/fault
	speak
	rmmod parrot
	# What a stopped module left behind is gone with it.
	grep -e PARROT -e ':0007 ' /proc/net/protocols /proc/net/udp || :
	modprobe parrot
done
echo 7 >/sys/module/parrot/parameters/fault
speak
dmesg | grep -c 'parrot: heard pieces of eight$'
