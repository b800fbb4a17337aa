#!/bin/sh
# A workout for a USB keyboard:
#   ringfence run xhci_pci usbhid hid_generic evdev -- tests/drivers/keyboard.sh
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"

find_keyboard() {
	raw=/dev/$(basename /sys/bus/hid/devices/*/hidraw/*)
	events=/dev/input/$(basename /sys/bus/hid/devices/*/input/*/event*)
	[ -c "$raw" ] && [ -c "$events" ]
}

# Asks the keyboard for a report, has it repeat them, and lights a lamp through the input layer.
use_keyboard() {
	await find_keyboard
	perl -e '
		my ($raw, $events) = @ARGV;
		open(my $hid, "+<", $raw) && open(my $input, "+<", $events) or die "$!\n";
		my $report = "\0" x 9;
		ioctl($hid, 0xc009480a, $report) or die "HIDIOCGINPUT: $!\n";
		print "report ", unpack("H18", $report), "\n";
		syswrite($input, pack("x16SSl" x 2, 0x11, 1, 1, 0, 0, 0)) or die "lamp: $!\n";
		my $lamps = "\0" x 8;
		ioctl($input, 0x80084519, $lamps) or die "EVIOCGLED: $!\n";
		ord($lamps) == 2 or die "the lamp is not lit\n";
		syswrite($hid, "\0\4") == 2 or die "output report: $!\n";
		syswrite($input, pack("x16SSl" x 2, 1, 30, 1, 0, 0, 0)) or die "key: $!\n";
		my $key;
		do { sysread($input, $key, 24) or die "$!\n" } until unpack("x16S", $key) == 1;
		print "key ", unpack("x18S", $key), "\n";
	' "$raw" "$events" || fail "the keyboard does not work"
}

use_keyboard
cat /sys/bus/hid/devices/*/input/*/name
checksum </sys/bus/hid/devices/"$(ls /sys/bus/hid/devices)"/report_descriptor
reload usbhid
use_keyboard
reload xhci_pci
use_keyboard
echo passed
