#!/bin/sh
# A workout for a file system, on an empty disk:
#   ringfence run ext4 --disk 512M -- tests/drivers/filesystem.sh ext4 [DISK]
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
kind=$1 disk=/dev/${2:-vda} top=/tmp/mounted

# Whether this kind of file system has a feature.
has() {
	case $kind:$1 in
	vfat:reserve | vfat:direct | exfat:direct | udf:unix | udf:direct | minix:unix) ;;
	vfat:* | exfat:* | udf:* | minix:* | jfs:reserve | jfs:holes) false ;;
	esac
}

direct=nocache steps=100
[ "$kind" != udf ] || steps=40
! has direct || direct=direct
make_file_system "$kind" "$disk"
mkdir $top
mount -t "$kind" "$disk" $top
make_data 4

cp /tmp/sent $top/buffered
dd if=/tmp/sent of=$top/direct bs=65536 oflag=$direct status=none
mkdir -p $top/deep/er
for number in $(seq 300); do
	echo "$number" >"$top/deep/a rather long name for file $number"
done
mv $top/deep/*7 $top/deep/er
rm $top/deep/*3
cp /tmp/sent $top/shortened
truncate -s 5000 $top/shortened
touch -d 2001-02-04 $top/shortened
! has reserve || fallocate -n -l 1M $top/shortened
sync $top/shortened

if has unix; then
	ln $top/buffered $top/hard
	ln -s buffered $top/near
	ln -s "$(printf "./%.0s" $(seq "$steps"))buffered" $top/far
	mkfifo $top/pipe
	chown 7:8 $top/shortened
	chmod 640 $top/shortened
fi
if has attributes; then
	setfattr -n user.colour -v green $top/direct
	setfacl -d -m user:9:rw $top/deep
	touch $top/deep/heir
fi
! has holes || fallocate --punch-hole -l 4096 $top/shortened

mount -o remount,ro $top
umount $top
reload "$kind"
mount -t "$kind" "$disk" $top

for file in buffered direct; do
	[ "$(checksum <$top/$file)" = "$expected" ] || fail "$file differs"
done
[ "$(dd if=$top/buffered bs=65536 iflag=$direct status=none | checksum)" = "$expected" ] ||
	fail "a direct read differs"
cat $top/deep/er/* | sort -n | checksum
find $top/deep -type f | wc -l
stat -c '%s %u %g %a' $top/shortened
if has unix; then
	for link in hard near far; do cmp /tmp/sent $top/$link; done
fi
if has attributes; then
	getfattr --only-values --absolute-names -n user.colour $top/direct
	getfacl -cpn $top/deep/heir
	filefrag $top/buffered >/dev/null
fi
# Running a program maps it.
cp /bin/echo $top/echo
$top/echo mapped
rm -r $top/deep $top/direct
echo 3 >/proc/sys/vm/drop_caches
umount $top
check_file_system "$kind" "$disk"
echo passed
