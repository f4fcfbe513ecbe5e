# Prints a tar file of as much of some trees as fits in a budget, smallest files first. It needs perl-base and GNU tar.
#
# Arguments: BUDGET RESUME_FROM ROOT, and then any of
#   tree=PATH    a tree to save, relative to ROOT
#   mount=PATH   a mount point, which the runtime made and the sandbox did not
#   overlay      ROOT is the upper folder of an overlay file system
#   tools=PATH   the folder into which a harness unpacked its tools
#   tool=SHA256:MODE:MODIFIED:PATH   one of those files, which is left out if it is as it was unpacked
#
# Each line of its report, on standard error, is "sandfleet KIND VALUE". Paths are in hexadecimal, since they are bytes.
use strict;
use warnings;

my $BLOCK = 512;
my $LONGEST_PATH = 4095;
# tar's closing blocks, and the padding after them.
my $TRAILER = 22 * $BLOCK;
my $MOST_LISTED = 1000;

my ($budget, $resume_from, $root, @options) = @ARGV;
my @trees = map { /^tree=(.*)/s } @options;
my %is_mount_point = map { $_ => 1 } map { /^mount=(.*)/s } @options;
my $is_overlay = grep { $_ eq "overlay" } @options;
my ($tools_folder) = map { /^tools=(.*)/s } @options;
my %tools = map { /^tool=(\w+):(\d+):(\d+):(.*)/s ? ($4 => { sha256 => $1, mode => $2, modified => $3 }) : () } @options;

sub report { print STDERR "\nsandfleet @_\n" }
sub unsupported { report("unsupported", @_); exit }

my $left_out = 0;

sub leave_out {
  my ($reason, $path) = @_;
  report($reason, unpack("H*", $path)) if ++$left_out <= $MOST_LISTED;
}

sub overlay_uses {
  my ($feature) = @_;
  open(my $setting, "<", "/sys/module/overlay/parameters/$feature") or return 0;
  return <$setting> =~ /^Y/;
}

sub whole_blocks { $BLOCK * int(($_[0] + $BLOCK - 1) / $BLOCK) }

# Each entry is [the bytes that it will take, its path].
my @entries;
my $last_change = 0;

# Adds a tree to @entries. Returns false if it holds nothing but mount points.
sub visit {
  my ($path) = @_;
  if (length $path > $LONGEST_PATH) { leave_out("too-deep", $path); return 1 }
  my (undef, undef, $mode, undef, $owner, $group, $device_number, $size, undef, undef, $changed, undef, $blocks) =
    lstat $path;
  if (!defined $mode) { leave_out("unreadable", $path); return 1 }
  return 0 if $is_mount_point{$path} && (-d _ || $size == 0);
  return 1 if -S _;
  # An overlay marks what was deleted from the image with the character device 0:0.
  if ($is_overlay && -c _ && $device_number == 0) { report("deleted", unpack("H*", $path)); return 1 }
  # The runtime touches folders whenever it mounts the file system.
  $last_change = $changed if $changed > $last_change && !-d _;

  my $bytes = 3 * $BLOCK + whole_blocks(length $path);
  if (-f _) {
    open(my $file, "<", $path) or do { leave_out("unreadable", $path); return 1 };
    # Holes take no room, but the map of them does.
    my $stored = $blocks * $BLOCK;
    my $content = $stored < $size ? $stored * 1.01 + $BLOCK : $size;
    $bytes += whole_blocks($content);
  } elsif (-d _) {
    opendir(my $folder, $path) or do { leave_out("unreadable", $path); return 1 };
    my @children = map { $path eq "." ? $_ : "$path/$_" } grep { $_ ne "." && $_ ne ".." } readdir $folder;
    closedir $folder;
    no warnings "recursion";
    my $own = grep { visit($_) } @children;
    my $is_plain = ($mode & 07777) == 0755 && $owner == 0 && $group == 0;
    return 0 if $path eq "." || (@children && !$own && $is_plain);
  }
  push @entries, [$bytes, $path];
  return 1;
}

# Whether a file has extended attributes that the system did not give it, or that cannot be told.
sub may_have_attributes {
  my ($path) = @_;
  # llistxattr(2), by the machine in this program's own header.
  open(my $program, "<", "/proc/self/exe") or return 1;
  read($program, my $header, 20) == 20 or return 1;
  my $call = { 62 => 195, 183 => 12 }->{ unpack("x18 v", $header) } or return 1;
  my $names = "\0" x 4096;
  my $length = syscall($call, "$path", $names, 4096);
  return $length < 0 || grep { !/^(security\.selinux$|(user|trusted)\.overlay\.)/ } split /\0/, substr($names, 0, $length);
}

# Takes the harness's tools out of @entries, where content, mode, owner and time are as tar unpacked them.
sub leave_out_unchanged_tools {
  my @present = grep { $tools{$_} } map { $_->[1] } @entries or return;
  my (undef, undef, undef, undef, $folder_owner, $folder_group) = lstat $tools_folder;
  # Inspect unpacks with a umask of 077, which tar ignores for root.
  my $mask = $folder_owner == 0 ? 07777 : 0700;
  my @candidates = grep {
    my (undef, undef, $mode, $links, $owner, $group, undef, undef, undef, $modified) = lstat $_;
    -f _ && $links == 1 && ($mode & 07777) == ($tools{$_}{mode} & $mask) && $modified == $tools{$_}{modified}
      && $owner == $folder_owner && $group == $folder_group && !may_have_attributes($_);
  } @present or return;

  open(my $sums, "-|", qw(sha256sum --zero --), @candidates) or return;
  my %is_unchanged = map { /^(\w{64})  (.*)\0\z/s && $tools{$2} && $tools{$2}{sha256} eq $1 ? ($2 => 1) : () }
    do { local $/ = "\0"; <$sums> };
  close $sums;
  return unless %is_unchanged;
  report("unchanged", unpack("H*", $_), $tools{$_}{mode} & $mask, $folder_owner, $folder_group) for sort keys %is_unchanged;
  report("deleted", unpack("H*", $_)) for grep { !lstat $_ } sort keys %tools;
  @entries = grep { !$is_unchanged{ $_->[1] } } @entries;
}

$ENV{LC_ALL} = "C";
delete $ENV{TAR_OPTIONS};
unsupported("its tar is not GNU's") unless `tar --version 2>&1` =~ /GNU tar/;
for my $feature ($is_overlay ? qw(metacopy redirect_dir) : ()) {
  # The upper folder then refers to the image for some of a file's or folder's content.
  unsupported("the host's overlay file system uses $feature") if overlay_uses($feature);
}
chdir $root or unsupported("its files cannot be read: $!");
visit($_) for @trees;
leave_out_unchanged_tools();

# An earlier attempt saved the first entries of this order. That holds only while the trees are as they were.
@entries = sort { $a->[0] <=> $b->[0] || $a->[1] cmp $b->[1] } @entries;
my $state = @entries . "-$last_change";
my $saved = $resume_from =~ /^\Q$state\E:(\d+)$/ ? $1 : 0;
my @chosen;
$budget -= $TRAILER;
for my $entry (@entries[$saved .. $#entries]) {
  my ($bytes, $path) = @$entry;
  $budget -= $bytes;
  if ($budget >= 0) { push @chosen, $path } else { leave_out("too-large", $path) }
}

# Each name of a file gets its content, so that any one can be taken out alone.
my @tar = qw(tar --create --file - --format=posix --pax-option=delete=atime --numeric-owner --sparse --hard-dereference
  --xattrs --xattrs-exclude=user.overlay.* --xattrs-exclude=trusted.overlay.*
  --no-recursion --null --no-unquote --files-from -);
open(my $names, "|-", @tar) or die "tar cannot be started: $!\n";
print $names "$_\0" for sort @chosen;
close $names;
# Status 1 means only that a file changed while it was read.
die "tar ended with status $?\n" if $? != 0 && $? != 1 << 8;

report("left-out", $left_out);
report("done", "$state:" . ($saved + @chosen));
