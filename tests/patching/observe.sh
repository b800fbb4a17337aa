#!/bin/sh
# Runs in a guest that has loaded `patched`, and prints sections that start with "== NAME".
# Argument: sampler.ko. If `patched` is confined, it is also made to violate.
set -eu
own=/sys/module/patched/parameters
sampler=/sys/module/sampler/parameters
cd /sys/kernel/tracing

reload() {
	rmmod patched
	/run/ringfence/bin/modprobe patched
}

work() {
	if echo "$1" 2>/dev/null >"${2:-$own/work}"; then echo worked; else echo failed; fi
}

# Traces one piece of work.
traced() {
	: >trace
	echo 1 >tracing_on
	work "$1"
	echo 0 >tracing_on
}

show_trace() {
	sed -E '/^#/d; s/ \[patched\]//g' trace
}

graph() {
	echo ':mod:patched' >set_ftrace_filter
	echo function_graph >current_tracer
	for option in cpu duration overhead; do echo "nofuncgraph-$option" >trace_options; done
	traced "$1"
	show_trace
}

# Prints each probe's name and how often it was hit.
probed() {
	echo 1 >events/kprobes/enable
	traced "$1"
	awk '{ print $1, $2 }' kprobe_profile
	echo 0 >events/kprobes/enable
	: >kprobe_events
}

probe_returns() {
	printf '%s\n' 'p:in inner' 'r:inner inner' 'r:outer outer' | sed 's/ / patched:/' >kprobe_events
	echo "r:caller param_attr_store" >>kprobe_events
	probed "$1"
}

insmod "$1"
reload

echo "== keys"
cat $own/keys
for _ in 1 2; do
	echo >$own/toggle
	cat $own/keys
done
echo 1 >/proc/sys/kernel/bpf_stats_enabled
echo 'module patched +p' >/proc/dynamic_debug/control
cat $own/keys
echo 0 >/proc/sys/kernel/bpf_stats_enabled
echo 'module patched -p' >/proc/dynamic_debug/control
cat $own/keys
dmesg | grep -c 'usually off'

for name in alternatives paravirt fixups backtrace; do
	echo "== $name"
	cat $own/$name
done

for how in step tick; do
	echo "== $how"
	work 0 $sampler/$how
	cat $sampler/lost
	echo "== $how samples"
	cat $sampler/seen
done

echo "== function"
echo 0 >tracing_on
echo ':mod:patched' >set_ftrace_filter
echo function >current_tracer
traced 0
show_trace | sed -E 's/.*: //; s/^(work) .*/\1/'

echo "== graph"
graph 0
echo nop >current_tracer

echo "== returns"
probe_returns 0

# The kernel refuses the offsets that are not the start of an instruction.
echo "== every instruction"
for offset in $(seq 0 159); do
	echo "p:at$offset patched:inner+$offset" 2>/dev/null >>kprobe_events || :
done
probed 0

if [ -e /proc/ringfence ]; then
	# Unmapped, so that the guest does not survive if the store happens.
	stray=0x10

	echo "== violation under graph"
	echo 'param_attr_store' >set_graph_function
	graph 0 >/dev/null
	echo 'param_attr_store' >>set_ftrace_filter
	traced $stray
	reload
	echo ':mod:patched' >>set_ftrace_filter
	traced 0
	show_trace
	echo nop >current_tracer

	echo "== violation under probes"
	probe_returns $stray
	reload

	echo "== violation while stepping"
	work $stray $sampler/step
	cat $sampler/lost
fi
echo passed
