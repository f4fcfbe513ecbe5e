# Fails with a one-line reason on a machine that cannot run the lab.
check_machine() {
  [[ $(uname -s) == Linux ]] || fail "needs Linux, and this is $(uname -s)"
  ((EUID == 0)) || fail "needs root, to make network namespaces and run dockerd"
  command -v apt-get >/dev/null || fail "needs apt, to download Debian packages"
  command -v micromamba >/dev/null || fail "needs micromamba on PATH, to download conda-forge packages"
  command -v node >/dev/null || fail "needs Node.js on PATH"
  local program
  for program in flock nsenter setpriv setsid unshare; do
    command -v "$program" >/dev/null || fail "needs $program, from util-linux"
  done
  unshare --net --mount --pid --fork --mount-proc true 2>/dev/null ||
    fail "needs network, mount and PID namespaces, and this machine refuses to make them"
}
