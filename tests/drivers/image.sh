#!/bin/sh
# A workout for a file system that is made once and then only read:
#   ringfence run squashfs --disk 32M -- tests/drivers/image.sh squashfs
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
module=$1 tree=/tmp/tree top=/tmp/mounted

mkdir -p $tree/deep/er $top
make_data 2
cp /tmp/sent /bin/echo $tree
seq 100000 >$tree/deep/numbers
for number in $(seq 100); do
	echo "$number" >"$tree/deep/er/a rather long name for file $number"
done
ln -s ../sent $tree/deep/link

kind=$module
case $module in
squashfs) mksquashfs $tree /tmp/image -processors 1 ;;
isofs) genisoimage -R -J -o /tmp/image $tree && kind=iso9660 ;;
esac >/dev/null 2>&1
dd if=/tmp/image of=/dev/vda bs=$MIB conv=fsync status=none

compare() {
	mount -r -t "$kind" /dev/vda $top
	diff -r $tree $top || fail "the files differ"
	# Running a program maps it.
	$top/echo mapped
	umount $top
}

compare
reload "$module"
compare
echo passed
