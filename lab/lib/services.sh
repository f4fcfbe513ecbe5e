# Finds services by file name, and calls them in dependency order.

LAB_BASE=(internet pulumi)
LAB_SERVICES=()
declare -gA LAB_SEEN=()

# load_services NAME,NAME,...
load_services() {
  local name names
  for name in "${LAB_BASE[@]}"; do
    # shellcheck source=/dev/null
    source "$LAB_ROOT/base/$name.sh"
  done
  IFS=, read -r -a names <<<"$1"
  for name in "${names[@]}"; do
    require_service "$name"
  done
}

# require_service NAME: at the top of a service file, has NAME installed and started first.
require_service() {
  local name=$1
  if [[ ! $name =~ ^[a-z0-9-]+$ || ! -f $LAB_ROOT/services/$name.sh ]]; then
    refuse "unknown service '$name'; choose from $(basename -s .sh "$LAB_ROOT"/services/*.sh | sort | paste -sd,)"
  fi
  [[ ! -v LAB_SEEN[$name] ]] || return 0
  LAB_SEEN[$name]=1
  # shellcheck source=/dev/null
  source "$LAB_ROOT/services/$name.sh"
  LAB_SERVICES+=("$name")
}

# run_phase install|start
run_phase() {
  local service
  for service in "${LAB_BASE[@]}" "${LAB_SERVICES[@]}"; do
    "${1}_${service//-/_}"
  done
}
