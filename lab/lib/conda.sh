# conda_packages ITEM SPEC...: caches a conda-forge environment. Its programs are in the item's bin/.
conda_packages() {
  cache_item "$1" create_conda_environment "${@:2}"
}

create_conda_environment() {
  local folder=$1
  shift
  rmdir "$folder"
  # The environments share one folder of downloads.
  mkdir -p "$LAB_CACHE/conda"
  flock "$LAB_CACHE/conda" \
    micromamba create --yes --root-prefix "$LAB_CACHE/conda" --prefix "$folder" \
    --override-channels --channel conda-forge "$@"
}
