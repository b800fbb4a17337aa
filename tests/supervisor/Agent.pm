# Loads confined copies of the agent module, and gives them orders. Runs in the guest.
package Agent;
use strict;
use warnings;
use integer;

my %verbs = (
	alloc => 'a', free => 'f', store => 'w', fill => 'W', peek => 'r', join => 'j', part => 'J',
	mprot => 'm', export => 'x', perm_alloc => 'p', perm_free => 'P', subdivide => 'd',
	pd_free => 'D', self => 's', caller => 'S', find => 'n', group => 'g', add => '+',
	remove => '-', as => 'e', after_leaving => 'E', gate => 'G', call => 'c',
	lend_local => 'l', show_local => 'L', without_sleep => 'u', variable => 'k',
	hoard => 'h', free_hoard => 'H', doze => 'z', churn => 'C',
);
my ($init_module, $delete_module) = (175, 176);
my $count = 0;

sub slurp {
	open(my $file, '<:raw', $_[0]) or die "$_[0]: $!";
	local $/;
	return scalar <$file>;
}

my $image = slurp('/run/ringfence/modules/agent0000.ko');

sub new {
	my $name = $_[1] // sprintf('agent%04d', ++$count);
	(my $copy = $image) =~ s/agent0000/$name/g;
	syscall($init_module, $copy, length $copy, my $none = '') == 0 or die "loading $name: $!";
	return bless { name => $name };
}

sub unload {
	my $name = $_[0]{name};
	syscall($delete_module, $name, 0) == 0 or die "unloading $name: $!";
}

# The outcome, or "stopped". A verb among the arguments stands for its number.
sub order {
	my ($agent, @words) = @_;
	my $folder = "/sys/module/$agent->{name}/parameters";
	@words = map { exists $verbs{$_} ? ord $verbs{$_} : $_ } @words;
	push @words, 0 while @words < 6;
	open(my $file, '>', "$folder/order") or die "$folder: $!";
	return 'stopped' unless syswrite($file, "@words");
	return slurp("$folder/result") + 0;
}

for my $verb (keys %verbs) {
	no strict 'refs';
	*{$verb} = sub { order(shift, $verb, @_) };
}

# A field of the runtime's status record.
sub status {
	slurp('/proc/ringfence') =~ /"$_[0]":(\d+)/ or die "the status has no $_[0]";
	return $1;
}

1;
