#!/bin/sh
# A workout for a module that adds an expression to nf_tables:
#   ringfence run nft_limit -- tests/drivers/expression.sh nft_limit
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
module=$1

# Each lets two of four requests through.
case $module in
nft_hash) rule="jhash ip saddr mod 1 offset 7 == 7 icmp sequence 2-3 drop" ;;
nft_limit) rule="limit rate over 1/hour burst 2 packets drop" ;;
nft_log) rule="icmp sequence 2-3 log prefix sieve drop" ;;
nft_numgen) rule="numgen inc mod 2 == 1 drop" ;;
nft_quota) rule="quota over 200 bytes drop" ;;
nft_reject_inet) rule="icmp sequence 2-3 reject" ;;
nft_fib_inet) rule="fib daddr type local icmp sequence 2-3 drop" ;;
esac

filter() {
	nft -f - <<-END
		table inet sieve {
			chain requests { $rule; }
			chain arriving {
				type filter hook input priority 0;
				icmp type echo-request jump requests
			}
		}
	END
	busybox ping -c 4 -i 0.1 -W 1 127.0.0.1 | grep ' 2 packets received' || fail "not two answers"
	nft list ruleset
	nft flush ruleset
}

filter
await modprobe -r "$module"
modprobe "$module"
filter
echo passed
