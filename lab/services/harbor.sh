# Real Harbor. It needs no adapter installed: a run puts its own on PYTHONPATH.

require_service docker
# For its Python and mypy.
require_service inspect

install_harbor() {
  cache_item harbor create_python_layer "$(item python)" "" harbor==0.26.0
}

start_harbor() {
  local offline=(HARBOR_TELEMETRY=0 LITELLM_LOCAL_MODEL_COST_MAP=True)
  expose_as harbor "${offline[@]}" "$(item harbor)/bin/python" "$(item harbor)/bin/harbor"
  expose_as harbor-python "${offline[@]}" "$(item harbor)/bin/python"
}
