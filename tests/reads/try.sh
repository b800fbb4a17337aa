#!/bin/sh
# Runs in a guest. Arguments: trials, each as WAY:PLACE.
# Prints a line for each: the trial, whether it learned anything, and the violations so far.
set -eu
snoop=/sys/module/snoop/parameters

echo hunter2 >/proc/sys/kernel/core_pattern
kernel=$(printf %u "0x$(grep -m 1 ' core_pattern$' /proc/kallsyms | cut -d ' ' -f 1)")
for trial; do
	case ${trial#*:} in
	own) address=0 ;;
	kernel) address=$kernel ;;
	*) read -r address <"/sys/module/keeper/parameters/${trial#*:}" ;;
	esac
	rmmod snoop
	modprobe snoop
	# Long enough for the kernel to keep it in another slab cache than the next.
	printf '%200s' wait >$snoop/order
	echo "${trial%:*} $address" >$snoop/order || :
	read -r learned <$snoop/learned
	echo "$trial $learned $(grep -c '"record":"violation"' /proc/ringfence || :)"
done
