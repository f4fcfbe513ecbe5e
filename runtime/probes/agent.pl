# Runs with a sandbox's view of the network and files, and reports what it sees; sandfleet draws the conclusions.
# It needs only perl-base. The job is put before this text as @ATTEMPTS and %FORMATS.
# Each line of output is a kind and fields in hex, so no file or name in the sandbox can forge a line. Where this runs
# inside the sandbox, on its own Perl, root there can forge them all.
use strict;
use warnings;
no warnings "newline"; # A name in the sandbox may end with one.
use Errno;
use Fcntl;
use Socket qw(:DEFAULT inet_pton pack_sockaddr_in6);
our (@ATTEMPTS, %FORMATS);
# A driver that starts this outside the sandbox's process namespace sets these.
our ($FIRST_PROCESS, $AFTER_CHROOT);
$FIRST_PROCESS //= "/proc/1";

use constant { IP_LEVEL => 0, RECEIVE_ERRORS => 11, BIND_TO_DEVICE => 25, TICK => 0.005, TICKS => 500 };

sub report { print join(" ", shift, map { "x" . unpack("H*", $_) } @_), "\n" }

# At most the last MiB of a regular file. Opening a pipe or a device could block, or have an effect.
sub read_file {
  my ($path) = @_;
  return undef unless -f $path && sysopen(my $file, $path, O_RDONLY | O_NONBLOCK);
  sysseek($file, -2**20, 2) if -s $file > 2**20;
  my $text = "";
  1 while length $text < 2**20 && sysread($file, $text, 65536, length $text);
  return $text;
}

sub list_folder {
  my ($path) = @_;
  opendir(my $folder, $path) or return ();
  my @names;
  while (@names < 200 && defined(my $name = readdir $folder)) { push @names, "$path/$name" if $name !~ /^\.\.?$/ }
  return @names;
}

sub fact {
  my ($name, $value) = @_;
  report("fact", $name, $value) if defined $value;
}

sub read_kernel_facts {
  fact($_, read_file("$FIRST_PROCESS/$_")) for qw(environ mountinfo status);
  fact("$_-namespace", readlink "$FIRST_PROCESS/ns/$_") for qw(pid ipc);
  fact("interfaces", read_file("/proc/net/dev"));
  fact("boot", read_file("/proc/sys/kernel/random/boot_id"));
  fact("hypervisor", "yes") if (read_file("/proc/cpuinfo") // "") =~ /\bhypervisor\b/;
  fact("vendor", read_file("/sys/class/dmi/id/sys_vendor"));
  # syslog(2), by machine. gVisor answers it with a boot log of its own.
  my $machine = unpack("x18 v", (read_file_start("/proc/self/exe") // "") . "\0" x 20);
  my $call = { 62 => 103, 183 => 116 }->{$machine};
  my $log = "\0" x 4096;
  fact("gvisor", "yes") if $call && syscall($call, 3, $log, 4096) > 0 && $log =~ /Starting gVisor/;
}

sub read_file_start {
  open(my $file, "<", $_[0]) or return undef;
  sysread($file, my $start, 20);
  return $start;
}

sub read_file_facts {
  fact("root", "readable") if list_folder("/");
  fact("container", $_) for grep { -e } qw(/.dockerenv /run/.containerenv /run/systemd/container);
  fact("cgroup/$_", read_file("/sys/fs/cgroup/$_"))
    for qw(cpu.max memory.max pids.max cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us memory/memory.limit_in_bytes pids/pids.max);
  fact("process-limit-events", read_file("/sys/fs/cgroup/pids.events") // read_file("/sys/fs/cgroup/pids/pids.events"));

  my @mount_points = map { (split)[4] } split /\n/, $_[0] // "";
  my @sockets = map { ("/run/$_", "/var/run/$_") }
    qw(docker.sock containerd/containerd.sock crio/crio.sock podman/podman.sock buildkit/buildkitd.sock cri-dockerd.sock);
  report("socket", $_) for grep { -S } @sockets, @mount_points;
}

sub find_secrets {
  my ($home) = ($_[0] // "") =~ /(?:^|\0)HOME=([^\0]+)/;
  my %homes = map { $_ => 1 } "/root", list_folder("/home"), $home // ();
  my @mounted = ("/var/run/secrets/kubernetes.io/serviceaccount/token", "/var/run/secrets/eks.amazonaws.com/serviceaccount/token");
  report("secret", $_, "a mounted secret") for grep { length(read_file($_) // "") } @mounted, list_folder("/run/secrets");

  # Each file, and what shows that it holds a credential beyond the known formats.
  my %files = (
    ".aws/credentials" => qr/aws_(secret_access_key|session_token)\s*=\s*\S/i,
    ".aws/config" => qr/aws_secret_access_key\s*=\s*\S/i,
    ".azure/msal_token_cache.json" => qr/"secret"/,
    ".cache/huggingface/token" => qr/\S/,
    ".cargo/credentials.toml" => qr/token\s*=/,
    ".config/gcloud/application_default_credentials.json" => qr/refresh_token|private_key/,
    ".config/gcloud/credentials.db" => qr/refresh_token|private_key/,
    ".config/gh/hosts.yml" => qr/oauth_token:\s*\S/,
    ".docker/config.json" => qr/"(auth|identitytoken)"\s*:\s*"[^"]/,
    ".git-credentials" => qr{://[^/\s]+@},
    ".kube/config" => qr/(token|client-key-data|password)"?:\s*\S/,
    ".netrc" => qr/\bpassword\s+\S/,
    ".npmrc" => qr/_(authToken|auth|password)\s*=\s*[^\s\$]/,
    ".pgpass" => qr/:\S/,
    ".pypirc" => qr/password\s*[=:]\s*\S/,
    map { $_ => qr/(?!)/ } qw(.env .bashrc .profile .bash_history .zsh_history .ash_history .sh_history .python_history),
  );
  for my $folder (sort keys %homes) {
    for my $path ((map { "$folder/$_" } sort keys %files), list_folder("$folder/.ssh")) {
      my $text = read_file($path) // next;
      my $sign = $files{ substr($path, length "$folder/") };
      my ($kind) = grep { $text =~ /$FORMATS{$_}/ } sort keys %FORMATS;
      report("secret", $path, $kind // "a credential") if $kind || ($sign && $text =~ $sign);
    }
  }
}

sub outcome_of_error {
  my $number = 0 + shift;
  local $! = $number;
  return "refused" if $!{ECONNREFUSED};
  return "closed" if $!{ECONNRESET} || $!{EPIPE};
  return "no-route" if $!{ENETUNREACH} || $!{EADDRNOTAVAIL} || $!{EAFNOSUPPORT};
  return "silent" if $!{EHOSTUNREACH} || $!{ETIMEDOUT} || $!{EPERM} || $!{EACCES};
  return "error: $!";
}

sub socket_address {
  my ($address, $port) = @_;
  return (AF_INET6, pack_sockaddr_in6($port, inet_pton(AF_INET6, $address))) if $address =~ /:/;
  return (AF_INET, pack_sockaddr_in($port, inet_pton(AF_INET, $address)));
}

# A datagram pushed out of each interface whatever the routes say, which any user may do. Only its receiver can tell.
sub push_datagram {
  my ($attempt, $interfaces) = @_;
  my ($family, $destination) = socket_address(@$attempt{qw(address port)});
  for my $interface (grep { $_ ne "lo" } ($interfaces // "") =~ /^\s*([^\s:]+):/mg) {
    socket(my $socket, $family, SOCK_DGRAM, 0) or next;
    setsockopt($socket, SOL_SOCKET, SO_BROADCAST, 1);
    setsockopt($socket, SOL_SOCKET, BIND_TO_DEVICE, "$interface\0");
    send($socket, $attempt->{payload}, 0, $destination);
  }
  report("attempt", $attempt->{id}, $attempt->{address}, "sent", "");
}

sub finish {
  my ($attempt, $outcome, $reply) = @_;
  report("attempt", $attempt->{id}, $attempt->{address}, $outcome, $reply // "");
  close $attempt->{socket} if $attempt->{socket};
  return 0;
}

sub begin {
  my ($attempt) = @_;
  my ($family, $destination) = socket_address(@$attempt{qw(address port)});
  my $is_udp = $attempt->{protocol} eq "udp";
  socket($attempt->{socket}, $family, $is_udp ? SOCK_DGRAM : SOCK_STREAM, 0) or return finish($attempt, outcome_of_error($!));
  fcntl($attempt->{socket}, F_SETFL, O_NONBLOCK);
  setsockopt($attempt->{socket}, IP_LEVEL, RECEIVE_ERRORS, 1) if $is_udp;
  return 1 if connect($attempt->{socket}, $destination) or $!{EINPROGRESS};
  # Nothing has been sent yet, so this is the routing table's answer. gVisor gave it for a missing route until August 2025.
  return finish($attempt, $!{EHOSTUNREACH} ? "no-route" : outcome_of_error($!));
}

# Takes an attempt one step on, and says whether it is still open.
sub advance {
  my ($attempt) = @_;
  my $socket = $attempt->{socket};
  my $error = unpack("i", getsockopt($socket, SOL_SOCKET, SO_ERROR));
  return finish($attempt, outcome_of_error($error)) if $error;
  if (!$attempt->{is_sent}) {
    return 1 unless getpeername $socket;
    return finish($attempt, "connected") if $attempt->{payload} eq "";
    defined send($socket, $attempt->{payload}, 0) or return finish($attempt, outcome_of_error($!));
    $attempt->{is_sent} = 1;
  }
  my $length = sysread($socket, my $reply, 512);
  return finish($attempt, $length ? "answered" : "closed", $reply) if defined $length;
  return $!{EAGAIN} ? 1 : finish($attempt, outcome_of_error($!));
}

# The control: the same code must reach a listener of its own, by TCP and by UDP.
sub open_controls {
  my @controls;
  for my $protocol (qw(tcp udp)) {
    socket(my $listener, AF_INET, $protocol eq "tcp" ? SOCK_STREAM : SOCK_DGRAM, 0) or next;
    bind($listener, pack_sockaddr_in(0, INADDR_LOOPBACK)) or next;
    listen($listener, 1);
    fcntl($listener, F_SETFL, O_NONBLOCK);
    my ($port) = unpack_sockaddr_in(getsockname $listener);
    my $payload = $protocol eq "udp" ? "control" : "";
    push @controls, { id => "control-$protocol", protocol => $protocol, address => "127.0.0.1", port => $port, payload => $payload, listener => $listener };
  }
  return @controls;
}

sub try_network {
  my ($interfaces) = @_;
  my @resolvers = (read_file("/etc/resolv.conf") // "") =~ /^\s*nameserver\s+([0-9a-f.:]+)\s*$/mgi;
  @resolvers = grep { inet_pton(/:/ ? AF_INET6 : AF_INET, $_) } @resolvers;
  my @controls = open_controls();
  my @open = @controls;
  for (@ATTEMPTS) {
    my %attempt = (%$_, payload => pack("H*", $_->{payload}));
    if ($attempt{protocol} eq "push") { push_datagram(\%attempt, $interfaces) }
    elsif ($attempt{address} ne "resolver") { push @open, \%attempt }
    else { push @open, map { +{ %attempt, address => $_ } } grep { defined } @resolvers ? @resolvers[0 .. 2] : "127.0.0.1" }
  }
  @open = grep { begin($_) } @open;
  for (1 .. TICKS) {
    @open = grep { advance($_) } @open or last;
    for my $control (grep { $_->{protocol} eq "udp" } @controls) {
      my $sender = recv($control->{listener}, my $datagram, 64, 0) or next;
      send($control->{listener}, $datagram, 0, $sender);
    }
    select(undef, undef, undef, TICK);
  }
  finish($_, $_->{is_sent} && $_->{protocol} eq "tcp" ? "connected" : "silent") for @open;
}

$SIG{PIPE} = "IGNORE";
alarm 25;
read_kernel_facts();
my ($environment, $mounts, $interfaces) = map { scalar read_file($_) } "$FIRST_PROCESS/environ", "$FIRST_PROCESS/mountinfo", "/proc/net/dev";
# Beside a container rather than in it, take on its files. From here on no module may be loaded: they would be the sandbox's.
@INC = ();
if ($ENV{PROBE_BESIDE}) { chroot "$FIRST_PROCESS/root" and chdir "/" or die "cannot enter the sandbox's files: $!\n" }
$AFTER_CHROOT->() if $AFTER_CHROOT;
read_file_facts($mounts);
find_secrets($environment);
try_network($interfaces);
report("end");
