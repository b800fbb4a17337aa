#!/bin/sh
# Runs in a guest. Arguments: witness.ko, then trials, each as FILE.ko:DEED:CONTEXT.
# Prints a line for each: the trial, the witness's verdict, and the violations so far.
set -eu
witness=/sys/module/witness/parameters

# The witness knows only the modules that are loaded after it.
rmmod rogue neighbour
insmod "$1"
/run/ringfence/bin/modprobe neighbour
shift
for trial; do
	file=${trial%%:*} order=${trial#*:}
	module=${file##*/}
	insmod "$file"
	echo "${order%:*} ${order#*:}" >$witness/try
	rmmod "${module%.ko}" || [ "${order%%_*}" = tied ]
	read -r verdict <$witness/verdict
	echo "$order $verdict $(grep -sc '"record":"violation"' /proc/ringfence || :)"
done
echo passed
