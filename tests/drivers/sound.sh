#!/bin/sh
# A workout for a sound card that plays and records:
#   ringfence run snd_hda_codec_generic snd_hda_intel -- tests/drivers/sound.sh snd_hda_intel
set -eu
# shellcheck source=tests/drivers/lib.sh
. "$(dirname "$0")/lib.sh"
driver=$1

use_card() {
	await test -c /dev/snd/pcmC0D0p -a -c /dev/snd/controlC0
	amixer -c 0 cset "$(amixer -c 0 controls | grep -m 1 -E 'Volume|Shift' | cut -d , -f 1)" 50% | grep ': values='
	make_data 1
	head -c 192000 /tmp/sent | aplay -q -D hw:0 -f dat
	[ -c /dev/snd/pcmC0D0c ] || return 0
	arecord -q -D hw:0 -f dat -t raw -s 48000 /tmp/recorded
	[ "$(wc -c </tmp/recorded)" = 192000 ] || fail "the recording is not a second long"
}

use_card
aplay -l
[ "$driver" != snd_hda_intel ] || grep -E '^(Codec|Vendor Id|Node)' /proc/asound/card0/codec#0
reload "$driver"
use_card
echo passed
