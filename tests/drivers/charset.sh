#!/bin/sh
# A workout for character sets: file names go through each, in both directions, on a FAT disk.
#   ringfence run nls_cp1251 nls_koi8_r --disk 8M -- tests/drivers/charset.sh nls_cp1251 nls_koi8_r
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
export LC_ALL=C
mount=/run/fat

# Names are kept in UTF-16. With utf8, the kernel converts them without any module. Case
# counts, because the Mac tables fold every letter to the same byte.
with() {
	busybox mount -t vfat -o "check=strict,$1" /dev/vda $mount
}

# The kernel's ISO 8859-6 cannot spell digits.
folder() {
	echo "$1" | tr 0-9 a-j
}

# Each file holds its own name. Every character set has at least one of these.
with_letters() {
	mkdir "$mount/$1"
	for letter in x é Ж α א ก 日 ° á ش; do
		echo "$letter" >"$mount/$1/name-$letter"
	done
}

# Makes a copy of each file whose name the character set can spell.
copy_through() {
	with "utf8=0,iocharset=$2"
	copies=0
	for file in "$mount/$1"/name-*; do
		case $file in *-\?) continue ;; esac
		read -r letter <"$file"
		echo "$letter" >"$mount/$1/copy-${file##*/name-}"
		copies=$((copies + 1))
	done
	busybox umount $mount
	[ $copies -gt 1 ] || [ "$2$copies" = ascii1 ] || fail "$2 spelled $copies names"
	echo "$2 spelled $copies names"
}

modprobe -a vfat nls_cp437 nls_ascii
mkdir $mount
busybox mkdosfs /dev/vda
with utf8
for module; do with_letters "$(folder "$module")"; done
busybox umount $mount

total=0
for module; do
	charset=${module#nls_}
	case $charset in
	mac_*) charset=mac${charset#mac_} ;;
	*_*) charset=${charset%_*}-${charset#*_} ;;
	esac
	copy_through "$(folder "$module")" "$charset"
	total=$((total + copies))
done

with utf8
for file in "$mount"/*/copy-*; do
	read -r letter <"$file"
	[ "${file##*/copy-}" = "$letter" ] || fail "$file should be named for $letter"
	total=$((total - 1))
done
[ $total = 0 ] || fail "$total copies are missing"
busybox umount $mount
rmmod "$@"
echo passed
