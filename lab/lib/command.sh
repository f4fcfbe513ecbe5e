# Runs the caller's command in the lab, and passes each signal on exactly once.
#
# The command stays in this process group, so that it can use the terminal. A signal sent to the group,
# as Ctrl-C is, therefore reaches it unaided, and only one sent to this process alone needs passing on.
# Bash cannot tell the two apart, but a witness can: an idle member of the group with signals blocked.

# run_command KEEPER_PID ENVIRONMENT_ARRAY COMMAND...: returns the command's status.
run_command() {
  local signal status interrupted
  start_witness
  enter_lab "$@" <&0 &
  command_pid=$!
  for signal in HUP INT TERM; do
    # shellcheck disable=SC2064  # The signal's name is to be filled in now.
    trap "interrupted=true; pass_on $signal" "$signal"
  done
  while true; do
    interrupted=false status=0
    wait "$command_pid" 2>/dev/null || status=$?
    $interrupted || break
  done
  return "$status"
}

enter_lab() {
  local keeper=$1 directory=$PWD variable
  local -n variables=$2
  shift 2
  # shellcheck disable=SC2046  # One word for each variable.
  export -n $(compgen -e)
  for variable in "${variables[@]}"; do
    [[ ! $variable =~ ^[A-Za-z_][A-Za-z0-9_]*= ]] || export "${variable?}" 2>/dev/null || true
  done
  exec setpriv --pdeathsig KILL nsenter --target "$keeper" --net --mount \
    env --chdir="$directory" --default-signal=INT,QUIT -- "$@"
}

start_witness() {
  setpriv --pdeathsig KILL env --default-signal --block-signal sleep infinity >/dev/null 2>&1 &
  witness_pid=$!
  disown "$witness_pid"
}

# witness_saw SIGNAL
witness_saw() {
  local pending
  pending=$(awk '$1 == "ShdPnd:" { print $2 }' "/proc/$witness_pid/status" 2>/dev/null) || return 0
  ((0x${pending:-0} >> ($(kill -l "$1") - 1) & 1))
}

pass_on() {
  if witness_saw "$1"; then
    kill -KILL "$witness_pid" 2>/dev/null || true
    start_witness
  else
    kill "-$1" "$command_pid" 2>/dev/null || true
  fi
}
