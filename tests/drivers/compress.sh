#!/bin/sh
# A workout for compressors: zswap packs a process's pages with each, and unpacks them.
#   ringfence run lz4 --disk 32M -- tests/drivers/compress.sh lz4
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
zswap=/sys/module/zswap/parameters

unpacked() {
	sed -n 's/^zswpin //p' /proc/vmstat
}

page_out_and_in() {
	perl -e '
		my ($SYS_MADVISE, $MADV_PAGEOUT) = (28, 21);
		my $text = join " ", 1 .. 50000;
		my $sum = unpack "%32N*", $text;
		my $page = unpack("Q", pack "p", $text) + 4095 & ~4095;
		syscall($SYS_MADVISE, $page, 64 * 4096, $MADV_PAGEOUT) == 0 or die "madvise: $!";
		$sum == unpack "%32N*", $text or die "the checksums differ";
	'
}

busybox mkswap /dev/vda >/dev/null
busybox swapon /dev/vda
echo 1 >$zswap/enabled
for module; do
	echo "$module" >$zswap/compressor
	before=$(unpacked)
	page_out_and_in
	[ $(($(unpacked) - before)) -ge 16 ] || fail "$module unpacked too few pages"
	echo "$(cat $zswap/compressor) packed and unpacked"
done
busybox swapoff /dev/vda
echo passed
