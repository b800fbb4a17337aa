# Prints docs/drivers.md from the results that scripts/drivers gathers, one workout to a line.
use strict;
use warnings;
use JSON::PP;

sub read_report {
	open(my $file, '<', shift) or return { modules => [] };
	return decode_json(do { local $/; <$file> });
}

sub code { join ', ', map { "`$_`" } @_ }

my ($kernel, @rows, %working, %subsystems, %without);
while (<STDIN>) {
	chomp;
	my ($name, $subsystem, $script, $first_try, $result, $error_paths, $path) = split /\t/;
	my $report = read_report("$path.json");
	my $failed = read_report("$path.failing.json")->{failed_allocations} // 0;
	$kernel //= $report->{kernel};
	my ($calls, @busy) = (0);
	for my $module (grep { $_->{confined} } @{ $report->{modules} }) {
		# Each load enters a module at most twice, to start it and to end it.
		next if $module->{calls_in} <= 2 * $module->{loads};
		push @busy, $module->{name};
		$calls += $module->{calls_in} + $module->{calls_out};
		$without{$_}{ $module->{name} } = 1 for @{ $module->{unavailable} };
	}
	if ($result eq 'passed' && $report->{kernel} eq $kernel) {
		$working{$_} = 1 for @busy;
		$subsystems{$subsystem} = 1;
	}
	push @rows, join ' | ', $name, $subsystem, code(sort @busy), code($script), $result, $calls,
		"$error_paths ($failed)", $first_try;
}

my ($modules, $subsystems) = (scalar keys %working, scalar keys %subsystems);
print <<"END";
# Drivers

$modules of Debian's modules, in $subsystems subsystems, do real work while confined on Linux $kernel,
with no violation and no kernel warning. `make drivers` runs each workout of
`tests/drivers/catalog.tsv` in a guest, and writes this page.

Those built from DKMS packages, for Linux 6.1, are not in that count.
A module is listed only if it was called for more than loading and unloading; libraries count.
*Crossings* are calls in and out. *First try* means that the contracts written for other modules of
the subsystem were enough. *Error paths* is a second run, with the number
of [allocations that were made to fail](running.md#error-paths); it passes with no violation and no warning.

| Workout | Subsystem | Modules | Script | Result | Crossings | Error paths | First try |
|---|---|---|---|---|--:|---|---|
END
print "| $_ |\n" for @rows;
print "\n## Features that are off\n\n| Feature | In |\n|---|---|\n";
print "| $_ | ", code(sort keys %{ $without{$_} }), " |\n" for sort { lc $a cmp lc $b } keys %without;
open(my $limits, '<', 'tests/drivers/limits.md') or die "limits.md: $!";
print "\n", <$limits>;
