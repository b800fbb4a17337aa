#!/bin/sh
# A workout for v4l2loopback: frames that one process writes, another reads.
#   ringfence run --kernel 6.1 /usr/src/v4l2loopback-* -- tests/drivers/video.sh
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"

pass_frames() {
	await test -c /dev/video0
	perl -e '
		open(my $camera, "+<", "/dev/video0") or die "$!\n";
		my $format = pack "Lx4LLA4Lx184", 2, 64, 48, "YUYV", 1;
		ioctl($camera, 0xc0d05605, $format) or die "VIDIOC_S_FMT: $!\n";
		my $size = unpack "x28L", $format;
		syswrite($camera, "\0" x $size) == $size or die "write: $!\n";
		open(my $viewer, "<", "/dev/video0") or die "$!\n";
		sysread($viewer, my $seen, $size) or die "read: $!\n";
		for my $number (1 .. 50) {
			my $frame = pack "C*", map { ($_ * $number) % 251 } 1 .. $size;
			syswrite($camera, $frame) == $size or die "write: $!\n";
			sysread($viewer, $seen, $size) == $size or die "read: $!\n";
			$seen eq $frame or die "frame $number differs\n";
		}
		print "passed on 50 frames of $size bytes\n";
	' || fail "frames do not pass"
}

pass_frames
cat /sys/class/video4linux/video0/name
reload v4l2loopback
pass_frames
echo passed
