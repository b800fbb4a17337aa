#!/bin/sh
# Stresses a file system from every processor, and then checks it:
#   ringfence run ext4 --disk 1G --memory 2G -- tests/drivers/stress.sh ext4 [SECONDS]
# Each of stress-ng's file system stressors runs for so many seconds, and fio verifies its writes.
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
kind=$1 seconds=${2:-2} disk=/dev/vda top=/tmp/mounted

make_file_system "$kind" $disk
mkdir $top
mount -t "$kind" $disk $top

# Those that are left out work in file systems of their own.
stress-ng --class filesystem --sequential 0 --exclude procfs,binderfs,bind-mount \
	--timeout "$seconds" --temp-path $top --verify --hdd-bytes 64M --fallocate-bytes 64M \
	--iomix-bytes 64M --sync-file-bytes 64M --fiemap-bytes 16M --copy-file-bytes 128M >&2

for engine in psync mmap libaio; do
	direct=0
	[ $engine != libaio ] || direct=1
	fio --name=$engine --directory=$top --ioengine=$engine --direct=$direct --iodepth=8 \
		--numjobs="$(nproc)" --size=$((4 * seconds))M --rw=randwrite --bsrange=4k-64k --fsync=32 \
		--verify=crc32c --verify_fatal=1 --verify_state_save=0 --output=/tmp/fio ||
		fail "$(cat /tmp/fio)"
done

umount $top
check_file_system "$kind" $disk
echo passed
