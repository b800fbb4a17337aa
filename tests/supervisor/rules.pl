#!/usr/bin/perl
# Real stores under the supervisor's rules. Argument: how many other domains to load first.
# Each refused store stops an agent, so each takes a new one. Prints how many were stopped.
use strict;
use warnings;
use integer;
use lib 'tests/supervisor';
use Agent;

use constant { NONE => 0, READ => 1, WRITE => 2, RUN => 3, GATE => 4, EVERYONE => 4095 };
use constant { EPERM => -1, ESRCH => -3, EIO => -5, EAGAIN => -11, EACCES => -13, EBUSY => -16 };
use constant { EINVAL => -22 };

my $stops = 0;

sub is {
	my ($got, $wanted, $what) = @_;
	$got eq $wanted or die "$what: $got, not $wanted, at line ", (caller)[2], "\n";
	$stops++ if $got eq 'stopped' || $got eq EIO;
}

sub agents { map { Agent->new } 1 .. $_[0] }

# An agent with a right to some memory.
sub sharer {
	my ($from, @range) = @_;
	my $agent = Agent->new;
	is $from->export(@range, $agent->self), 0, 'export';
	return $agent;
}

my @crowd = agents($ARGV[0]);
my @plots = map { $_->alloc(13) } @crowd;
for my $i (0 .. $#crowd) {
	is $crowd[$i]->fill($plots[$i], 13), 0, 'its own memory';
	is $crowd[$i]->show_local(0, 'store'), 1, 'its own local variable';
}

my $owner = Agent->new;
is $owner->find, $owner->self, 'finding by name';

{
	my $at = $owner->alloc(64);
	is $owner->export($at + 1, 3, WRITE, $_->self), 0, 'one granule for all' for @crowd;
	is $_->fill($at + 1, 3), 0, 'shared by the crowd' for @crowd;
	is((pop @crowd)->store($at + 4), 'stopped', 'beside it') if @crowd;
	is((pop @crowd)->store($plots[0]), 'stopped', "the first one's memory") if @crowd;
	is((pop @crowd)->store($plots[-1]), 'stopped', "the last one's memory") if @crowd;
	$owner->free($at);
	is((pop @crowd)->store($at + 1), 'stopped', 'after the free') if @crowd;
}

{
	my $at = $owner->alloc(64);
	my ($first, $second) = map { sharer($owner, $at + 3, 10, WRITE) } 1, 2;
	is $_->fill($at + 3, 10), 0, 'shared bytes' for $first, $second, $owner;
	is sharer($owner, $at + 3, 10, WRITE)->store($at + $_), 'stopped', 'one byte out' for 2, 13;
	is sharer($owner, $at, 8, $_)->store($at), 'stopped', 'another right' for READ, RUN, GATE;
	is $first->export($at + 3, 10, NONE, $second->self), EPERM, "lowering another's right";
	is $first->export($at + 3, 10, WRITE, $owner->self), EPERM, "setting the owner's right";
	is $first->perm_free($at + 3, 10), EPERM, 'a free by a sharer';
	is $first->subdivide($at + 3, 10, WRITE), EPERM, 'subdividing by a sharer';
	is $owner->subdivide($at, 64, WRITE), EBUSY, 'subdividing what is shared';
	my $third = sharer($first, $at + 4, 2, WRITE);
	is $owner->export($at, 64, NONE, $first->self), 0, 'revoking';
	is $first->store($at + 3), 'stopped', 'after revoking';
	is $_->store($at + 4), 0, 'the others keep theirs' for $second, $third;
	is $second->mprot($at + 3, 10, READ), 0, 'lowering its own';
	is $second->mprot($at + 3, 10, WRITE), EPERM, 'raising its own';
	is $second->store($at + 3), 'stopped', 'after lowering';
	is $owner->perm_free($at, 64), 0, 'freeing';
	is $third->store($at + 4), 'stopped', 'after perm_free';
	is $owner->fill($at, 64), 0, 'the owner keeps its own';
}

{
	my ($careful, $thief) = agents(2);
	my $at = $careful->alloc(32);
	is $careful->mprot($at, 32, $_), 0, 'any right for itself' for NONE, GATE, WRITE;
	is $careful->fill($at, 32), 0, 'writable again';
	is $thief->mprot($_, 8, WRITE), EPERM, 'memory that is not its own'
		for $at, $owner->variable, -0x7f000000;
	is $thief->mprot($at, 0, WRITE), EINVAL, 'no bytes';
	is $thief->mprot(4096, 8, WRITE), EINVAL, 'user memory';
	is $thief->mprot($thief->variable, 8, 5), EINVAL, 'no such right';
	is $thief->export($thief->variable, 8, WRITE, $_), ESRCH, 'no such domain' for 0, -1, 2;
	is $thief->mprot($thief->gate, 1, WRITE), EACCES, 'its own code';
	is $thief->without_sleep('group'), EAGAIN, 'sleeping in a critical section';
	my $stale = $thief->alloc(2000);
	is $thief->mprot($stale, 2000, READ), 0, 'setting a right aside';
	$thief->free($stale);
	is $thief->mprot($stale, 2000, WRITE), EPERM, 'taking it up after the free';
	is $careful->mprot($at + 5, 1, READ), 0, 'one byte read-only';
	is $careful->store($at + $_), 0, 'around that byte' for 4, 6;
	is $careful->store($at + 5), 'stopped', 'that byte';
}

{
	my ($parent, $other) = agents(2);
	my $at = $parent->alloc(64);
	my $child = $parent->subdivide($at, 32, WRITE);
	my $grandchild = $parent->as($child, 'subdivide', $at, 16, WRITE);
	is $parent->as($child, 'self'), $child, 'acting for a child';
	is $parent->as($child, 'fill', $at + 16, 16), 0, "the child's memory";
	is $parent->as($grandchild, 'fill', $at, 16), 0, "the grandchild's memory";
	is $parent->mprot($at + 16, 16, WRITE), EPERM, 'the parent has lost it';
	is $other->as($child, 'self'), EPERM, "entering another's child";
	is $other->pd_free($child), EPERM, "deleting another's child";
	is $parent->pd_free($child), 0, 'deleting the child';
	is $parent->as($child, 'self'), ESRCH, 'a deleted domain';
	is $parent->mprot($at + 16, 16, WRITE), 0, 'the parent has it back';
	is $parent->as($grandchild, 'fill', $at, 32), 0, 'the grandchild lives on';
	is $parent->after_leaving($grandchild, 'store', $at), 'stopped', 'after leaving';
	is $other->subdivide($at = $other->alloc(8), 8, WRITE) > 0, 1, 'subdividing';
	is $other->store($at), 'stopped', 'without entering';
}

{
	my ($early, $late, $last, $outsider) = agents(4);
	my ($at, $group) = ($owner->alloc(32), $owner->group);
	is $owner->add($group, $early->self), 0, 'adding';
	is $owner->export($at, 16, WRITE, $group), 0, 'exporting to a group';
	is $owner->add($group, $_->self), 0, 'adding afterwards' for $late, $last;
	is $_->fill($at, 16), 0, 'a member' for $early, $late;
	is $outsider->add($group, $outsider->self), EPERM, 'joining unasked';
	is $early->mprot($at, 16, WRITE), EPERM, "keeping a group's right";
	is $early->remove($group, $early->self), 0, 'leaving';
	is $early->store($at), 'stopped', 'after leaving';
	is $late->store($at), 0, 'the others stay';
	is $owner->pd_free($group), 0, 'deleting the group';
	is $last->store($at), 'stopped', 'after the group';
	is $owner->export($at + 16, 1, WRITE, EVERYONE), 0, 'exporting to everyone';
	is $outsider->store($at + 16), 0, 'everyone';
	is $outsider->store($at), 'stopped', 'not a member';
}

# A new agent that another may call.
sub servant {
	my $agent = Agent->new;
	is $agent->export($agent->gate, 1, GATE, $_[0]->self), 0, 'a gate';
	return ($agent, $agent->gate, $agent->self);
}

{
	my $client = Agent->new;
	my ($allocator, $gate, $pd) = servant($client);
	my $at = $allocator->alloc(64);
	is(Agent->new->call($gate, 'self'), 'stopped', 'a call with no gate right');
	is $client->call($gate, 'self'), $pd, 'a gate changes domain';
	is $client->call($gate, 'caller'), $client->self, 'the caller';
	is $client->mprot($gate, 1, WRITE), EACCES, 'turning a gate into a right to write';
	is $allocator->perm_alloc($at, 20), ESRCH, 'allocating to the kernel';
	is $client->call($gate, 'perm_alloc', $at, 20), 0, 'allocating';
	is $client->fill($at, 20), 0, 'what it was allocated';
	my $friend = sharer($client, $at, 20, WRITE);
	$allocator->unload;
	is $friend->store($at), 'stopped', 'after the owner has gone';
}

{
	my (undef, $gate, $pd) = servant($owner);
	is $owner->lend_local($gate, $pd, WRITE, 7), 1, 'an exported local';
	is $owner->show_local($gate, 'export', 0, EVERYONE), EPERM, "exporting an outer call's local";
	is $owner->show_local($gate, 'store'), EIO, 'a local that is not exported';
	for ([WRITE, 8, 0], [READ, 0, 0], [WRITE, 0, 1]) {
		(undef, $gate, $pd) = servant($owner);
		is $owner->lend_local($gate, $pd, @$_), EIO, "a local, with @$_";
	}
	(undef, $gate) = servant($owner);
	is $owner->lend_local($gate, $pd, WRITE, 0), EIO, "a local exported to another";
}

{
	my ($first, $second, $third) = agents(3);
	my $at = $owner->alloc(64);
	$owner->mprot($at, 64, NONE);
	$_->join($at + 1, 40) for $first, $second, $third;
	is $_->fill($at + 1, 40), 0, 'a joint object' for $first, $second, $third;
	my $friend = sharer($first, $at + 1, 40, WRITE);
	is $first->part($at + 1), 0, 'giving it back';
	is $_->store($at + 1), 'stopped', 'after giving it back' for $first, $friend;
	is $second->fill($at + 1, 40), 0, 'the other holders';
	$owner->free($at);
	is $third->store($at + 1), 'stopped', 'after the free';
}

{
	my $at = $owner->alloc(64);
	my @racers = agents(2);
	for my $i (0, 1) {
		next if fork;
		is $racers[$i]->churn($at + 3 * $i + 1, 21, 5000), 0, 'granules that another CPU changes';
		exit 0;
	}
	is wait && $?, 0, 'a racer' for @racers;
	is $owner->fill($at, 64), 0, 'the owner, after the race';
	is $racers[0]->store($at + 8), 'stopped', 'a racer, afterwards';
}

print "$stops stopped\n";
