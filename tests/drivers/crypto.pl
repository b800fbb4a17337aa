# Uses every algorithm of the named modules through AF_ALG. See crypto.sh.
use strict;
use warnings;

my ($AF_ALG, $SOCK_SEQPACKET, $SOL_ALG, $MSG_MORE) = (38, 5, 279, 0x8000);
my ($ALG_SET_KEY, $ALG_SET_OP, $DECRYPT, $ENCRYPT) = (1, 3, 0, 1);
my ($SYS_ACCEPT, $SYS_SENDMSG) = (43, 46);
my $data = pack 'N*', map { $_ * 2654435761 % 2**32 } 1 .. 4096;

# /proc/crypto does not give the size of a hash's key, so sizes are tried until one is taken.
sub start {
	my ($type, $name, @key_sizes) = @_;
	socket(my $transform, $AF_ALG, $SOCK_SEQPACKET, 0) or die "socket: $!";
	bind($transform, pack 'S a14 L L a64', $AF_ALG, $type, 0, 0, $name) or die "$name: $!";
	for (@key_sizes) {
		last if setsockopt($transform, $SOL_ALG, $ALG_SET_KEY, substr $data, 0, $_);
	}
	my $number = syscall($SYS_ACCEPT, fileno $transform, 0, 0);
	open(my $operation, '+<&=', $number) or die "$name: $!";
	return $operation;
}

sub receive {
	my ($operation, $size) = @_;
	(sysread($operation, my $bytes, $size) // die "read: $!") == $size or die 'a short read';
	return $bytes;
}

sub digest {
	my ($operation, $size, @parts) = @_;
	my $final = pop @parts;
	send($operation, $_, $MSG_MORE) or die "send: $!" for @parts;
	send($operation, $final, 0) or die "send: $!";
	return receive($operation, $size);
}

sub transform {
	my ($operation, $direction, $text) = @_;
	my $vector = pack 'P Q', $text, length $text;
	my $control = pack 'Q i i L x4', 20, $SOL_ALG, $ALG_SET_OP, $direction;
	my $message = pack 'x16 P Q P Q x8', $vector, 1, $control, length $control;
	syscall($SYS_SENDMSG, fileno $operation, $message, 0) == length $text or die "sendmsg: $!";
	return receive($operation, length $text);
}

sub try_hash {
	my ($name, $size) = @_;
	my $operation = start('hash', $name, 16, 8, 4, 1088);
	my $whole = digest($operation, $size, $data);
	$whole eq digest($operation, $size, unpack '(a1001)*', $data) or die "$name: parts differ";
	$whole ne digest($operation, $size, "x$data") or die "$name ignores its input";
	return $whole;
}

sub try_cipher {
	my ($name, $key_size) = @_;
	my $operation = start('skcipher', "ecb($name)", $key_size);
	my $secret = transform($operation, $ENCRYPT, $data);
	$secret ne $data or die "$name does not encrypt";
	transform($operation, $DECRYPT, $secret) eq $data or die "$name does not decrypt";
	return $secret;
}

open(my $list, '<', '/proc/crypto') or die "/proc/crypto: $!";
my @algorithms = map { +{/^(.*?) *: (.*)$/mg} } do { local $/ = ''; <$list> };
for my $module (@ARGV) {
	my @own = grep { $_->{module} eq $module } @algorithms or die "$module has no algorithm";
	for (@own) {
		my $name = $_->{driver};
		$_->{selftest} eq 'passed' or die "$name failed the kernel's tests";
		my $output = $_->{type} eq 'cipher'
			? try_cipher($name, $_->{'max keysize'})
			: try_hash($name, $_->{digestsize});
		printf "%s %s\n", $name, unpack 'H16', $output;
	}
}
