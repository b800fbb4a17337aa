#!/usr/bin/perl
# Attaches an XDP program in the driver, runs a command, and detaches the program.
#   xdp.pl DEVICE pass|drop|bounce COMMAND...
use strict;
use warnings;

my ($device, $name, @command) = @ARGV;

sub instruction {
	my ($code, $to, $from, $offset, $number) = @_;
	return pack 'CCsl', $code, $from << 4 | $to, $offset, $number;
}

sub verdict { return instruction(0xb7, 0, 0, 0, $_[0]) . instruction(0x95, 0, 0, 0, 0) }

# Exchanges two fields of the packet at r2, each of this width.
sub swap {
	my ($width, $one, $other) = @_;
	my ($load, $store) = $width == 2 ? (0x69, 0x6b) : (0x61, 0x63);
	return instruction($load, 4, 2, $one, 0) . instruction($load, 5, 2, $other, 0)
		. instruction($store, 2, 5, $one, 0) . instruction($store, 2, 4, $other, 0);
}

# Sends each ICMP echo request back with its addresses exchanged, and passes all else.
sub bounce {
	my $turn = swap(4, 0, 6) . swap(2, 4, 10) . swap(4, 26, 30) . verdict(3);
	my $over = length($turn) / 8;
	return instruction(0x61, 2, 1, 0, 0) . instruction(0x61, 3, 1, 4, 0)
		. instruction(0xbf, 4, 2, 0, 0) . instruction(0x07, 4, 0, 0, 42)
		. instruction(0x2d, 4, 3, $over + 4, 0)
		. instruction(0x71, 4, 2, 23, 0) . instruction(0x55, 4, 0, $over + 2, 1)
		. instruction(0x71, 4, 2, 34, 0) . instruction(0x55, 4, 0, $over, 8)
		. $turn . verdict(2);
}

sub bpf {
	my ($operation, $attributes) = @_;
	my $result = syscall 321, $operation, $attributes, length $attributes;
	die "bpf $operation: $!\n" if $result < 0;
	return $result;
}

my $code = { pass => verdict(2), drop => verdict(1), bounce => bounce() }->{$name};
my $licence = 'GPL';
my ($index) = `ip -o link show $device` =~ /^(\d+)/;
my $program = bpf(5, pack 'LLpp', 6, length($code) / 8, $code, $licence);

# The link lasts as long as this process. Its last word asks for the driver's own XDP.
bpf(28, pack 'LLLL', $program, $index, 37, 4);
exit(system(@command) ? 1 : 0);
