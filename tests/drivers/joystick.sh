#!/bin/sh
# A workout for a joystick that user space plays:
#   ringfence run uinput joydev -- tests/drivers/joystick.sh
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"

# Makes a stick with one axis and one button, moves it, and reads that back.
play() {
	await test -c /dev/uinput
	perl -e '
		open(my $stick, "+<", "/dev/uinput") or die "$!\n";
		ioctl($stick, $_->[0], $_->[1]) or die "bits: $!\n"
			for [0x40045564, 1], [0x40045564, 3], [0x40045565, 0x120], [0x40045567, 0];
		my $description = pack("a80S4Ll x252 l x764", "stick", 6, 1, 1, 1, 0, 100, -100);
		syswrite($stick, $description) && ioctl($stick, 0x5501, 0) or die "create: $!\n";
		open(my $reader, "<", "/dev/input/js0") or die "$!\n";
		sysread($reader, my $first, 16);
		syswrite($stick, pack("x16SSl" x 3, 3, 0, 100, 1, 0x120, 1, 0, 0, 0)) or die "$!\n";
		sysread($reader, my $moves, 16);
		my $seen = join " ", unpack("(x4sCC)*", $moves);
		$seen eq "32767 2 0 1 1 0" or die "it saw $seen\n";
	' || fail "the stick does not work"
}

play
reload joydev
reload uinput
play
echo passed
