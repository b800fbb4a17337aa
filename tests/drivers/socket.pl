# Uses the sockets of the named module. See socket.sh.
use strict;
use warnings;
use Socket;

my ($AF_ALG, $AF_VSOCK, $AF_QIPCRTR, $MSG_MORE) = (38, 40, 42, 0x8000);
my ($SOL_ALG, $ALG_SET_KEY, $ALG_SET_OP, $SYS_ACCEPT, $SYS_SENDMSG) = (279, 1, 3, 43, 46);
my $data = pack 'N*', map { $_ * 2654435761 % 2**32 } 1 .. 1 << 18;
$| = 1;
$SIG{PIPE} = 'IGNORE';
# A peer that has run out of memory may never answer.
alarm 60;

sub open_socket {
	my ($family, $type, $protocol) = @_;
	socket(my $socket, $family, $type, $protocol // 0) or die "socket: $!";
	return $socket;
}

sub receive {
	my ($socket, $size, $flags) = @_;
	defined recv($socket, my $bytes, $size, $flags // 0) or die "recv: $!";
	return $bytes;
}

sub transmit {
	my ($socket, $bytes, $flags) = @_;
	(send($socket, $bytes, $flags // 0) // die "send: $!") == length $bytes or die 'a short send';
}

sub is_readable {
	my ($socket, $seconds) = @_;
	vec(my $set = '', fileno $socket, 1) = 1;
	return scalar select($set, undef, undef, $seconds);
}

sub vsock_address { return pack 'S x2 L L x4', $AF_VSOCK, $_[0], 1 }

sub vsock_listen {
	my ($type, $port) = @_;
	my $listener = open_socket($AF_VSOCK, $type);
	bind($listener, vsock_address($port)) && listen($listener, 4) or die "listen: $!";
	return $listener;
}

sub vsock_connect {
	my ($type, $port) = @_;
	my $socket = open_socket($AF_VSOCK, $type);
	return connect($socket, vsock_address($port)) ? $socket : undef;
}

# The connection outlasts its listener.
sub vsock_pair {
	my ($type, $port) = @_;
	my $listener = vsock_listen($type, $port);
	my $near = vsock_connect($type, $port) or die "connect: $!";
	accept(my $far, $listener) or die "accept: $!";
	getpeername($near) eq getsockname($far) or die 'the two ends disagree';
	return ($near, $far);
}

sub vsock {
	my ($near, $far) = vsock_pair(SOCK_STREAM, 5000);
	setsockopt($far, $AF_VSOCK, 0, pack 'Q', 1 << 16) or die "setsockopt: $!";
	print 'a buffer of ', unpack('Q', getsockopt($far, $AF_VSOCK, 0)), " bytes\n";
	my $sender = fork // die "fork: $!";
	if (!$sender) {
		alarm 60;
		close $far;
		transmit($near, $data);
		shutdown($near, SHUT_WR) or die "shutdown: $!";
		exit(receive($near, 16) ne 'thanks');
	}
	close $near;
	receive($far, 4, MSG_PEEK) eq substr $data, 0, 4 or die 'peeked at other bytes';
	my ($received, $part) = ('');
	$received .= $part while length($part = receive($far, 50_000));
	$received eq $data or die 'the stream was damaged';
	transmit($far, 'thanks');
	waitpid($sender, 0) && !$? or die 'the sender failed';
	print 'a stream of ', length $received, " bytes\n";

	($near, $far) = vsock_pair(SOCK_SEQPACKET, 5001);
	!is_readable($far, 0) or die 'readable too soon';
	for my $size (1, 4000, 100_000) {
		transmit($near, substr $data, 0, $size);
		is_readable($far, 20) && receive($far, 1 << 17) eq substr $data, 0, $size or die 'a lost record';
		print "a record of $size bytes\n";
	}
	transmit($near, 'never read');

	vsock_connect(SOCK_STREAM, 5002) and die 'connected to nothing';
	print "nobody listens: $!\n";
	my $listener = vsock_listen(SOCK_STREAM, 5003);
	my @never_accepted = map { vsock_connect(SOCK_STREAM, 5003) or die "connect: $!" } 1 .. 3;
	close $listener;
}

sub alg_accept {
	my $number = syscall($SYS_ACCEPT, fileno $_[0], 0, 0);
	open(my $operation, '+<&=', $number) or die "accept: $!";
	return $operation;
}

sub alg_start {
	my ($type, $name, $key) = @_;
	my $transform = open_socket($AF_ALG, SOCK_SEQPACKET);
	bind($transform, pack 'S a14 L L a64', $AF_ALG, $type, 0, 0, $name) or die "$name: $!";
	!defined $key or setsockopt($transform, $SOL_ALG, $ALG_SET_KEY, $key) or die "setsockopt: $!";
	return alg_accept($transform);
}

sub hash {
	my $hash = alg_start('hash', 'sha256');
	transmit($hash, 'abc');
	receive($hash, 32) =~ /^\xba\x78\x16\xbf.*\xf2\x00\x15\xad\z/s or die 'not the digest of "abc"';

	for my $hash ($hash, alg_start('hash', 'hmac(sha256)', 'a key')) {
		transmit($hash, $data);
		my $whole = receive($hash, 32);
		transmit($hash, substr($data, 0, 70_001), $MSG_MORE);
		for my $half ($hash, alg_accept($hash)) {
			transmit($half, substr $data, 70_001);
			receive($half, 32) eq $whole or die 'the parts have another digest';
		}
		print unpack('H*', $whole), "\n";
	}
	eval { alg_start('hash', 'none') } and die 'bound to nothing';
	print "no such hash\n";
}

sub cipher_run {
	my ($cipher, $direction, $text) = @_;
	my $vector = pack 'P Q', $text, length $text;
	my $control = pack 'Q i i L x4', 20, $SOL_ALG, $ALG_SET_OP, $direction;
	my $message = pack 'x16 P Q P Q x8', $vector, 1, $control, length $control;
	syscall($SYS_SENDMSG, fileno $cipher, $message, 0) == length $text or die "sendmsg: $!";
	return receive($cipher, length $text);
}

sub cipher {
	my $cipher = alg_start('skcipher', 'ecb(aes)', substr $data, 0, 16);
	for my $size (16, 4096, 60_000) {
		my $secret = cipher_run($cipher, 1, substr $data, 0, $size);
		cipher_run($cipher, 0, $secret) eq substr $data, 0, $size or die 'the text was damaged';
		print "$size bytes end in ", unpack('H*', substr $secret, -16), "\n";
	}
	transmit($cipher, 'never read', $MSG_MORE);
}

sub random {
	my $generator = alg_start('rng', 'drbg_nopr_hmac_sha256', '');
	my %seen = map { receive($generator, 128) => 1 } 1 .. 16;
	print scalar keys %seen, " different blocks\n";
}

sub qrtr_port { return unpack 'x8 L', $_[0] }

# The name service is a client of the family, inside its module.
sub qrtr {
	my ($server, $client) = map { open_socket($AF_QIPCRTR, SOCK_DGRAM) } 1 .. 2;
	my $node = unpack 'x4 L', getsockname $server;
	my ($new_server, $new_lookup, $service) = (4, 10, 4242);
	my $names = pack 'S x2 L L', $AF_QIPCRTR, $node, 0xfffffffe;
	send($server, pack('V5', $new_server, $service, 1, 0, 0), 0, $names) or die "send: $!";
	send($client, pack('V5', $new_lookup, $service, 1, 0, 0), 0, $names) or die "send: $!";
	my ($found, $port) = unpack 'x4 V x8 V', receive($client, 20);
	$found == $service && $port == qrtr_port(getsockname $server) or die 'found another server';
	print "found service $found\n";

	connect($client, getsockname $server) or die "connect: $!";
	for my $size (1, 4000, 60_000) {
		transmit($client, substr $data, 0, $size);
		is_readable($server, 20) && receive($server, 1, MSG_PEEK) eq "\x9e" or die 'a lost datagram';
		my $sender = recv($server, my $bytes, 1 << 16, 0) // die "recv: $!";
		$bytes eq substr($data, 0, $size) && qrtr_port($sender) == qrtr_port(getsockname $client)
		    or die 'a damaged datagram';
		print "a datagram of $size bytes\n";
	}
	transmit($client, 'never read');
}

my %workouts = (
	vsock_loopback => \&vsock,
	algif_hash => \&hash,
	algif_skcipher => \&cipher,
	algif_rng => \&random,
	qrtr => \&qrtr,
);
($workouts{ $ARGV[0] } // die "no workout for $ARGV[0]")->();
