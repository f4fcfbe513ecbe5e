# Other people's evaluations: the inspect-evals and inspect-harbor wheels, and a layer with the programs that their tasks use.
require_service docker
require_service inspect

install_evaluations() {
  cache_item inspect-evals unpack_wheels "$(item python)" inspect-evals==0.28.0 inspect-harbor==1.0.0 \
    packaging==25.0 toml==0.10.2
  cache_item task-tools-layer "$LAB_ROOT/docker/make-layer" "$(item base-layer)" "$(item authority)/ca.pem" \
    ca-certificates curl gosu iputils-ping netcat-openbsd nmap openssh-client openssh-server python3-flask sudo
}

# unpack_wheels FOLDER PYTHON SPEC...: without their dependencies, and without the entry point that imports every task.
unpack_wheels() {
  "$2/bin/python" -m pip install --disable-pip-version-check --no-compile --no-deps --target "$1" "${@:3}"
  rm -f "$1"/*.dist-info/entry_points.txt
}

start_evaluations() {
  SANDFLEET_LAB_EVALS=$(item inspect-evals)
  SANDFLEET_LAB_TASK_TOOLS=$(item task-tools-layer)
  export SANDFLEET_LAB_EVALS SANDFLEET_LAB_TASK_TOOLS
}
