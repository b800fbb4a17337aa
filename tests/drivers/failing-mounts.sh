#!/bin/sh
# Takes a file system down its error paths. What fails does not matter; a violation or a warning does.
#   ringfence run ext4 --disk 64M --fail-allocations 0% --bad-sectors 18001,20001 -- \
#           tests/drivers/failing-mounts.sh ext4
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
kind=$1 top=/tmp/mounted knobs=/sys/module/ringfence/parameters
FAILING=50000

work() {
	mkdir -p "$top/$1/deep"
	for number in $(seq 20); do
		echo "$number" >"$top/$1/deep/a rather long name for file $number" || :
	done
	cp /tmp/sent "$top/$1/buffered"
	dd if=/tmp/sent of="$top/$1/direct" bs=65536 oflag=direct status=none
	ln -s buffered "$top/$1/link"
	truncate -s 5000 "$top/$1/direct"
	mv "$top/$1/deep" "$top/$1/moved"
	sync -f $top
	echo 3 >/proc/sys/vm/drop_caches
	ls -lR $top
	cat "$top/$1/buffered"
	rm -r "$top/$1/moved"
}

make_file_system "$kind" /dev/vda
mkdir $top
make_data 1

nth=1
while echo $nth >$knobs/fail_nth && ! mount -t "$kind" /dev/vda $top 2>/dev/null; do
	[ $nth -lt 1000 ] || fail "it does not mount"
	nth=$((nth < 40 ? nth + 1 : nth * 5 / 4))
done
echo 0 >$knobs/fail_nth
umount $top

for seed in $(seq 8); do
	mount -t "$kind" /dev/vda $top
	echo "$seed" >$knobs/fail_seed
	set_failing
	work "$seed" >/dev/null 2>&1 || :
	umount $top
	set_failing 0
done
echo passed
