# Background processes. Each has a PID namespace of its own, so nothing that it starts can outlive it.

declare -gA LAB_SUPERVISORS=()

# start_process [--host HOST] NAME COMMAND...: logs to logs/NAME.log in the scratch folder.
# With --host, runs in the network namespace and with the /run that `add_host HOST` made.
start_process() {
  local host="" enter=() orders
  if [[ $1 == --host ]]; then
    host=$2 enter=(nsenter "--net=/run/netns/$2")
    shift 2
  fi
  local name=$1
  shift
  mkfifo "$SANDFLEET_LAB_DIR/processes/$name.orders"
  # Held open here, so that an order waits for a supervisor that is still starting.
  exec {orders}<>"$SANDFLEET_LAB_DIR/processes/$name.orders"
  setpriv --pdeathsig KILL "${enter[@]}" unshare --pid --kill-child --mount-proc --propagation slave \
    "$LAB_ROOT/lib/supervise" "$name" "$host" "$@" \
    <&"$orders" >"$SANDFLEET_LAB_DIR/logs/$name.log" 2>&1 {LAB_LOCK}<&- &
  LAB_SUPERVISORS[$name]=$!
}

# order_process NAME stop|start|quit
order_process() {
  echo "$2" 1<>"$SANDFLEET_LAB_DIR/processes/$1.orders"
}

has_exited() {
  [[ -e $SANDFLEET_LAB_DIR/processes/$1.exited ]]
}

# wait_until NAME COMMAND...: repeats COMMAND until it succeeds. Fails, and shows the log of the process
# NAME, if that process exits or LAB_PATIENCE seconds pass.
wait_until() {
  local name=$1 patience=${LAB_PATIENCE:-120} began=$SECONDS log=$SANDFLEET_LAB_DIR/logs/$1.log
  shift
  until "$@" </dev/null >/dev/null 2>&1; do
    ! has_exited "$name" || fail "$name exited before it was ready:" "$log"
    ((SECONDS - began < patience)) || fail "$name was not ready after $patience s:" "$log"
    sleep 0.05
  done
}

# is_listening ADDRESS PORT
is_listening() {
  (: <>"/dev/tcp/$1/$2")
}

end_processes() {
  local name
  for name in "${!LAB_SUPERVISORS[@]}"; do
    order_process "$name" quit
  done
  for name in "${!LAB_SUPERVISORS[@]}"; do
    wait "${LAB_SUPERVISORS[$name]}" || true
  done
}
