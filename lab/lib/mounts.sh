# The lab's view of the file system. Call these only in a mount namespace of the lab's own.

# Unlike /proc/sys/net, these settings belong to the whole machine.
protect_machine_settings() {
  local group
  for group in kernel vm fs; do
    mount --bind -o ro "/proc/sys/$group" "/proc/sys/$group"
  done
}

use_lab_resolver() {
  local target
  target=$(realpath -m /etc/resolv.conf)
  # Under systemd-resolved the file is a link into /run, which starts empty here.
  [[ $target != /run/* || -e $target ]] || install -D /dev/null "$target"
  mount --bind "$SANDFLEET_LAB_DIR/resolv.conf" "$target"
}

# sysfs lists the interfaces of the namespace that mounted it, not of the one that reads it.
use_lab_sysfs() {
  mkdir /run/sys
  mount -t sysfs sysfs /run/sys
  mount --rbind /sys/fs/cgroup /run/sys/fs/cgroup
  mount --move /run/sys /sys
  rmdir /run/sys
}

isolate_mounts() {
  mount -t tmpfs -o mode=755 tmpfs /run
  mkdir -m 1777 /run/lock
  use_lab_sysfs
  use_lab_resolver
  protect_machine_settings
  # From here on, a mount that the command makes also reaches the services, but still not the machine.
  mount --make-rshared /
}
