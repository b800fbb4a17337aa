#!/usr/bin/perl
# Turns on a card's timestamps for sending, and sends packets that ask for one.
#   stamp.pl DEVICE ADDRESS
use strict;
use warnings;
use Socket;

my ($device, $address) = @ARGV;
my ($siocshwtstamp, $so_timestamping, $tx_hardware, $raw_hardware) = (0x89b0, 37, 1, 64);

socket my $socket, PF_INET, SOCK_DGRAM, 0 or die "socket: $!\n";
my $settings = pack 'iii', 0, 1, 0;
my $request = pack 'a16 P x16', $device, $settings;
ioctl $socket, $siocshwtstamp, $request or die "SIOCSHWTSTAMP: $!\n";
setsockopt $socket, SOL_SOCKET, $so_timestamping, $tx_hardware | $raw_hardware or die "$!\n";
for (1 .. 3) {
	send $socket, 'x' x 44, 0, pack_sockaddr_in(319, inet_aton($address)) or die "send: $!\n";
	select undef, undef, undef, 0.2;
}
print "sent\n";
