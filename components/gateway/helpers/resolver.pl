# Answers HAProxy's queries for NAME.PORT with an address of NAME that takes connections on PORT. HAProxy's own resolver
# always picks the same address, even a dead one, and rejects answers that the C library accepts. It needs only perl-base.
use strict;
use Socket qw(:DEFAULT getaddrinfo EAI_AGAIN);

use constant { PORT => 5353, WORKERS => 8, KEEP_SECONDS => 10, CONNECT_SECONDS => 2, MOST_TRIED => 5, MOST_KEPT => 1000 };
use constant { TYPE_A => 1, NOERROR => 0, NXDOMAIN => 3 };

my (@closed, %mirrors);
# closed
# mirrors

sub is_within {
  my ($address, @ranges) = @_;
  return scalar grep {
    my ($network, $length) = split m{/};
    unpack("B$length", $address) eq unpack("B$length", inet_aton($network));
  } @ranges;
}

sub addresses_of {
  my ($name) = @_;
  my ($error, @found);
  for my $attempt (1 .. 4) {
    sleep 1 if $attempt > 1;
    ($error, @found) = getaddrinfo("$name.", "", { family => AF_INET, socktype => SOCK_STREAM });
    last if $error != EAI_AGAIN;
  }
  my %seen;
  return grep { !$seen{$_}++ } map { (unpack_sockaddr_in($_->{addr}))[1] } @found;
}

sub takes_connections {
  my ($address, $port) = @_;
  socket(my $socket, AF_INET, SOCK_STREAM, 0) or return 0;
  setsockopt($socket, SOL_SOCKET, SO_SNDTIMEO, pack("l!l!", CONNECT_SECONDS, 0));
  return connect($socket, pack_sockaddr_in($port, $address));
}

# HAProxy judges the answer. An address that it would refuse is never tried, and is given only if there is no other.
sub choose {
  my ($name, $port) = @_;
  my @addresses = addresses_of($name);
  my @ranges = @{ $mirrors{"$name:$port"} // [] };
  my @open = grep { @ranges ? is_within($_, @ranges) : !is_within($_, @closed) } @addresses;
  return $open[0] // $addresses[0] if @open < 2;
  for my $address (grep { defined } @open[0 .. MOST_TRIED - 1]) {
    return $address if takes_connections($address, $port);
  }
  return $open[-1];
}

my %kept;

sub address_for {
  my ($name, $port) = @_;
  my $key = "$name:$port";
  return $kept{$key}{address} if $kept{$key} && time < $kept{$key}{until};
  %kept = () if keys %kept >= MOST_KEPT;
  my $address = choose($name, $port);
  $kept{$key} = { address => $address, until => time + KEEP_SECONDS } if defined $address;
  return $address;
}

sub reply_to {
  my ($query) = @_;
  my ($id, $encoded_name, $type) = unpack("n x10 Z* n", $query);
  my @labels = unpack("(C/a)*", $encoded_name);
  my $port = pop @labels;
  my $address = $type == TYPE_A ? address_for(join(".", @labels), $port) : undef;
  my $question = pack("Z* n n", $encoded_name, $type, 1);
  my $is_found = defined $address;
  my $header = pack("n6", $id, 0x8180 | ($is_found ? NOERROR : NXDOMAIN), 1, $is_found ? 1 : 0, 0, 0);
  # The answer names the question by its offset, 12.
  return $header . $question . ($is_found ? pack("n3 N n/a", 0xc00c, TYPE_A, 1, KEEP_SECONDS, $address) : "");
}

socket(my $listener, AF_INET, SOCK_DGRAM, 0) or die "resolver: $!\n";
bind($listener, pack_sockaddr_in(PORT, INADDR_LOOPBACK)) or die "resolver: $!\n";
# The first process ends once the port is open, so that HAProxy starts after that.
for (1 .. WORKERS) {
  next if fork // die "resolver: $!\n";
  while (1) {
    my $sender = recv($listener, my $query, 512, 0) or next;
    my $reply = eval { reply_to($query) } // next;
    send($listener, $reply, 0, $sender);
  }
}
