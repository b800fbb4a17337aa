#!/usr/bin/perl
# The runtime's tables grow with what is granted, and the shadow shrinks again.
use strict;
use warnings;
use lib 'tests/supervisor';
use Agent;

my $MIB = 1 << 20;
my $agent = Agent->new;
my %start = map { $_ => Agent::status($_) } qw(shadow objects);
sub growth { (Agent::status($_[0]) - $start{$_[0]}) / $MIB }
print 'at first ', int(($start{shadow} + $start{objects}) / $MIB), " MiB\n";

# The table of objects is made larger under them, and each must still be found.
my $small = $agent->hoard(40_000, 16);
my $large = $agent->hoard(64, $MIB);
sleep 2;
growth('shadow') > 7.5 && growth('shadow') < 9 or die 'the shadow grew by ', growth('shadow');
$agent->free_hoard($small) eq 40_000 && $agent->free_hoard($large) eq 64 or die 'a free failed';
growth('objects') > 0.4 or die 'the table of objects has not grown';

$agent->doze(6000) eq 0 or die 'the call did not survive its sleep';
for (my $waits = 30; growth('shadow') > 0.25; sleep 1) {
	$waits-- or die 'the shadow is still larger by ', growth('shadow');
}
$agent->free_hoard($agent->hoard(64, $MIB)) eq 64 or die 'the shadow cannot be used again';
print "passed\n";
