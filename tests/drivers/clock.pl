#!/usr/bin/perl
# Sets, shifts, slews and reads a PTP clock, and asks for each kind of cross timestamp.
#   clock.pl DEVICE
use strict;
use warnings;

my ($clock_settime, $clock_gettime, $clock_adjtime) = (227, 228, 305);
my ($adj_frequency, $adj_setoffset) = (0x2, 0x100);

open my $device, '+<', $ARGV[0] or die "$ARGV[0]: $!\n";
my $clock = -8 * (fileno($device) + 1) + 3;

sub call {
	my ($number, $argument) = @_;
	syscall($number, $clock, $argument) >= 0 or die "system call $number: $!\n";
	return $argument;
}

# In hundreds of seconds, so that a clock that runs gives the same answer each time.
sub show_time { printf "%s: %d\n", $_[0], unpack('q', call($clock_gettime, "\0" x 16)) / 100 }

sub adjust {
	my ($mode, $frequency, $seconds) = @_;
	call($clock_adjtime, pack 'L x12 q x48 q x128', $mode, $frequency, $seconds);
}

sub ask {
	my ($name, $direction, $number, $size, $samples) = @_;
	my $request = pack "L x@{[$size - 4]}", $samples;
	my $done = ioctl $device, $direction << 30 | $size << 16 | ord('=') << 8 | $number, $request;
	print "$name: ", $done ? 'done' : $!, "\n";
}

call($clock_settime, pack 'qq', 1000, 0);
show_time('set');
adjust($adj_setoffset, 0, 500);
adjust($adj_frequency, 1 << 16, 0);
show_time('shifted');
ask('offset', 1, 5, 832, 3);
ask('extended offset', 3, 9, 1216, 3);
ask('precise offset', 3, 8, 64, 0);
