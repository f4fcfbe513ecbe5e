# usage, as root in a VM: perl - PEER < proxmox-tagged-frames.pl
# Asks another VM of the sandbox for its MAC address, in a plain frame and then with one and two tags of VLAN 0. Linux
# answers all three, so an answer to a tagged one shows that such frames leave the VM. Fails unless only the first does.
use strict;
use warnings;
use Socket;

use constant { AF_PACKET => 17, ARP => 0x0806, VLAN => 0x8100, REQUEST => 1, REPLY => 2, SECONDS => 3 };

sub first_line { open my $file, '<', $_[0] or die "$_[0]: $!\n"; scalar <$file> }

my $peer = gethostbyname $ARGV[0] or die "$ARGV[0] is unknown\n";
my ($interface, $source) = `ip -o route get @{[ inet_ntoa $peer ]}` =~ /dev (\S+) src (\S+)/ or die "no route to the peer\n";
my $mac = pack 'H12', first_line("/sys/class/net/$interface/address") =~ s/[:\n]//gr;
my $link = pack 'S n i x12', AF_PACKET, ARP, first_line("/sys/class/net/$interface/ifindex");

sub is_answered {
  my ($tags) = @_;
  socket my $socket, AF_PACKET, SOCK_RAW, 0 or die "socket: $!\n";
  bind $socket, $link or die "bind: $!\n";
  my $header = "\xff" x 6 . $mac . pack('n n', VLAN, 0) x $tags . pack('n', ARP);
  my $request = pack 'n n C C n a6 a4 x6 a4', 1, 0x0800, 6, 4, REQUEST, $mac, inet_aton($source), $peer;
  send $socket, $header . $request, 0, $link or die "send: $!\n";

  vec(my $watched = '', fileno $socket, 1) = 1;
  while (select my $ready = $watched, undef, undef, SECONDS) {
    recv $socket, my $frame, 1500, 0;
    my ($operation, $sender) = unpack 'x20 n x6 a4', $frame;
    return 1 if $operation == REPLY && $sender eq $peer;
  }
  return 0;
}

my @answered = grep { is_answered($_) } 0, 1, 2;
print "answered with this many tags: @answered\n";
exit("@answered" eq '0' ? 0 : 1);
