# Each lab's scratch folder and cgroup. The folder is inside the cache so that hard links into it work.

create_scratch() {
  mkdir -p "$LAB_CACHE/labs"
  SANDFLEET_LAB_DIR=$(mktemp -d "$LAB_CACHE/labs/XXXXXXXX")
  export SANDFLEET_LAB_DIR
  exec {LAB_LOCK}<"$SANDFLEET_LAB_DIR"
  flock "$LAB_LOCK"
  mkdir "$SANDFLEET_LAB_DIR"/{bin,logs,processes}
  # shellcheck disable=SC2034  # The services read it.
  LAB_CGROUP=/$(cgroup_name "$SANDFLEET_LAB_DIR")
}

cgroup_name() {
  echo "sandfleet-lab-${1##*/}"
}

# find_cgroups SCRATCH FIND_ARGUMENT...: searches a lab's cgroups in every hierarchy, version 1 or 2.
find_cgroups() {
  local root
  for root in /sys/fs/cgroup{,/*}/"$(cgroup_name "$1")"; do
    [[ ! -d $root ]] || find "$root" "${@:2}"
  done
}

# With cgroup version 1, not even SIGKILL ends the processes of a paused container.
thaw_cgroups() {
  find_cgroups "$1" -name freezer.state -exec sh -c 'echo THAWED >"$1"' sh {} \; 2>/dev/null || true
}

remove_scratch() {
  for _ in {1..50}; do
    find_cgroups "$1" -depth -type d -delete 2>/dev/null || true
    [[ -n $(find_cgroups "$1" -maxdepth 0) ]] || break
    sleep 0.1
  done
  rm -rf --one-file-system "$1"
}

# A keeper that was killed could not clean up. It has lost its lock, which it took before making bin/.
remove_abandoned_labs() {
  local bin scratch
  for bin in "$LAB_CACHE"/labs/*/bin; do
    scratch=${bin%/bin}
    # shellcheck disable=SC2094  # The folder is opened only to be locked.
    (flock --nonblock 9 && thaw_cgroups "$scratch" && remove_scratch "$scratch") 2>/dev/null 9<"$scratch" || true
  done
}
