# conda_packages ITEM SPEC...: caches a conda-forge environment. Its programs are in the item's bin/.
conda_packages() {
  cache_item "$1" create_conda_environment "${@:2}"
}

create_conda_environment() {
  local folder=$1
  shift
  rmdir "$folder"
  # micromamba lists each environment in ~/.conda, and copes badly with a second copy of itself.
  mkdir -p "$LAB_CACHE/conda"
  MAMBA_REGISTER_ENVS=false flock "$LAB_CACHE/conda" \
    micromamba create --yes --root-prefix "$LAB_CACHE/conda" --prefix "$folder" \
    --override-channels --channel conda-forge "$@"
}
