# Goes before a probe that starts in the shared probe container, and gives it one service's network. PROBE_PID is the
# service's first process as the host numbers it, and PROBE_CONTAINER is its container's id.
use strict;
use warnings;

{
  use constant { NETWORK_NAMESPACE => 0x40000000, CAPABILITY_VERSION => 0x20080522 };
  use constant { DAC_OVERRIDE => 1 << 1, SYS_CHROOT => 1 << 18, SYS_PTRACE => 1 << 19 };

  # The system calls' numbers, by the machine in an ELF header: x86-64 and AArch64.
  my %calls = (62 => { setns => 308, capset => 126 }, 183 => { setns => 268, capset => 91 });
  open(my $perl, "<", "/proc/self/exe") or die "cannot read Perl's header: $!\n";
  sysread($perl, my $header, 20);
  my $call = $calls{ unpack("x18 v", $header) } or die "this processor is not known\n";

  my $keep_only = sub {
    my ($mask) = @_;
    my $whose = pack("Li", CAPABILITY_VERSION, 0);
    my $sets = pack("L6", $mask, $mask, 0, 0, 0, 0);
    syscall($call->{capset}, $whose, $sets) == 0 or die "cannot drop capabilities: $!\n";
  };

  # An open folder of /proc stays with its process, even if another is given the same number.
  opendir(our $PROCESS, "/proc/$ENV{PROBE_PID}") or die "the service has stopped\n";
  our $FIRST_PROCESS = "/proc/self/fd/" . fileno $PROCESS;
  open(my $groups, "<", "$FIRST_PROCESS/cgroup") or die "the service has stopped\n";
  grep { index($_, $ENV{PROBE_CONTAINER}) >= 0 } <$groups> or die "the process is not the service's\n";

  open(my $network, "<", "$FIRST_PROCESS/ns/net") or die "cannot open the service's network: $!\n";
  syscall($call->{setns}, fileno $network, NETWORK_NAMESPACE) == 0 or die "cannot enter the service's network: $!\n";
  $keep_only->(DAC_OVERRIDE | SYS_CHROOT | SYS_PTRACE);
  our $AFTER_CHROOT = sub { closedir $PROCESS; $keep_only->(DAC_OVERRIDE) };
}
