# Real Inspect AI, with this checkout's plugin. Other services add sandbox providers with `inspect_packages`.

INSPECT_PYTHON=3.12
INSPECT_SITE=lib/python$INSPECT_PYTHON/site-packages

install_inspect() {
  conda_packages python "python=$INSPECT_PYTHON"
  cache_item inspect create_python_layer "$(item python)" "" inspect-ai==0.3.298 ruff==0.17.8 mypy==2.5.0
  cache_item inspect-with-flit create_python_layer "$(item python)" "$(item inspect)" flit_core==4.2.0
}

# inspect_packages ITEM SPEC...: in an install function, adds these PyPI packages to Inspect's Python.
inspect_packages() {
  install_inspect
  cache_item "inspect-with-$1" create_python_layer "$(item python)" "$(item inspect)" "${@:2}"
}

# create_python_layer FOLDER PYTHON BASE SPEC...: a virtual environment with only what the one at BASE lacks.
create_python_layer() {
  local folder=$1 python=$2 base=$3
  shift 3
  "$python/bin/python" -m venv "$folder"
  [[ -z $base ]] || echo "$base/$INSPECT_SITE" >"$folder/$INSPECT_SITE/base.pth"
  # Most of the modules are never imported, and Python compiles the others when they are.
  "$folder/bin/python" -m pip install --disable-pip-version-check --no-compile "$@"
}

# Checkouts share the cache, so the plugin goes into an environment of this lab's own, on top of the cached ones.
start_inspect() {
  local venv=$SANDFLEET_LAB_DIR/python plugin=${LAB_ROOT%/*}/inspect-plugin name
  "$(item python)/bin/python" -m venv --without-pip "$venv"
  {
    echo "$plugin"
    for name in "${!LAB_ITEMS[@]}"; do
      [[ $name != inspect-with-* ]] || echo "$(item "$name")/$INSPECT_SITE"
    done
    echo "$(item inspect)/$INSPECT_SITE"
  } >"$venv/$INSPECT_SITE/lab.pth"
  register_entry_points "$venv" "$plugin/pyproject.toml"

  expose_as python "$venv/bin/python"
  expose_as inspect "XDG_DATA_HOME=$SANDFLEET_LAB_DIR/inspect-data" "$venv/bin/python" "$(item inspect)/bin/inspect"
  expose_as mypy "$venv/bin/python" -m mypy
  expose "$(item inspect)/bin/ruff"
  # An Inspect that does not have the plugin.
  SANDFLEET_LAB_BARE_INSPECT=$(item inspect)/bin/inspect
  export SANDFLEET_LAB_BARE_INSPECT
}

# What an editable install would write, without its several seconds.
register_entry_points() {
  "$1/bin/python" - "$1/$INSPECT_SITE" "$2" <<'PYTHON'
import pathlib, sys, tomllib

project = tomllib.loads(pathlib.Path(sys.argv[2]).read_text())["project"]
info = pathlib.Path(sys.argv[1], f"{project['name'].replace('-', '_')}-{project['version']}.dist-info")
info.mkdir()
(info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n")
with open(info / "entry_points.txt", "w") as file:
    for group, entries in project["entry-points"].items():
        print(f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()), sep="\n", file=file)
PYTHON
}
