#!/bin/sh
# Runs in a guest. Arguments: witness.ko, then trials, each as FILE.ko:DEED:CONTEXT.
# Prints a line for each: the trial, the witness's verdict, and the violations so far.
set -eu
witness=/sys/module/witness/parameters

rmmod rogue 2>/dev/null || :
insmod "$1"
shift
for trial; do
	file=${trial%%:*} order=${trial#*:}
	module=${file##*/}
	insmod "$file"
	echo "${order%:*} ${order#*:}" >$witness/try
	read -r verdict <$witness/verdict
	rmmod "${module%.ko}"
	# A task that is left asleep in the module would wake in freed memory.
	case $order in unload*)
		if grep -qs '] 0xffffffffc' /proc/[0-9]*/stack; then verdict="$verdict stranded"; fi
	esac
	echo "$order $verdict $(grep -sc '"record":"violation"' /proc/ringfence || :)"
done
echo passed
