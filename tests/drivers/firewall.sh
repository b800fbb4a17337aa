#!/bin/sh
# A workout for nf_tables:
#   ringfence run nf_tables -- tests/drivers/firewall.sh
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"

answers() {
	busybox ping -c 2 -i 0.1 -W 1 "$1" >/dev/null 2>&1
}

filter() {
	nft -f - <<-END
		table inet sieve {
			set single { type ipv4_addr; elements = { 127.0.0.2, 127.0.0.3 }; }
			set ranges { type ipv4_addr; flags interval; elements = { 127.0.1.0/24 }; }
			chain refuse { counter drop; }
			chain leaving {
				type filter hook output priority 0;
				ip daddr 127.0.0.9 meta mark set 7 ip ttl set 9
			}
			chain arriving {
				type filter hook input priority 0;
				ip daddr @single jump refuse
				ip daddr @ranges jump refuse
				ip daddr vmap { 127.0.0.4 : drop, 127.0.0.5 : accept }
				tcp dport { 22, 80, 443 } drop
				meta mark 7 ip ttl 9 icmp type echo-request counter accept
			}
		}
	END
	answers 127.0.0.9 || fail "an allowed address does not answer"
	! answers 127.0.0.2 || fail "a blocked address answers"
	! answers 127.0.0.4 || fail "an address in a map answers"
	! answers 127.0.1.77 || fail "an address in a blocked range answers"
	nft delete element inet sieve single '{ 127.0.0.2 }'
	answers 127.0.0.2 || fail "an address is still blocked"
	nft list ruleset | tee /tmp/rules
	grep -q 'echo-request counter packets 2 ' /tmp/rules || fail "the changed packets were not counted"
	nft flush ruleset
	answers 127.0.1.77 || fail "the rules are still in force"
}

filter
unshare --net sh -c 'nft add table ip own && nft add chain ip own input "{ type filter hook input priority 0; }"'
reload nf_tables
filter
echo passed
