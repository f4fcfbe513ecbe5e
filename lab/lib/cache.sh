# The cache that all labs share. An item's folder is named after a hash of its recipe, so checkouts
# with different recipes never disturb one another.

LAB_CACHE=$(realpath -m "${SANDFLEET_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sandfleet-lab}")
declare -gA LAB_ITEMS=()

# cache_item NAME RECIPE [ARGUMENT...]: unless it is cached, runs `RECIPE FOLDER ARGUMENT...` to fill an
# empty folder. RECIPE is a function or a script.
cache_item() {
  local name=$1 folder lock
  shift
  folder=$LAB_CACHE/items/$name-$(recipe_hash "$@")
  LAB_ITEMS[$name]=$folder
  is_complete "$folder" && return

  mkdir -p "$LAB_CACHE/items"
  exec {lock}>"$folder.lock"
  flock --nonblock "$lock" || { say "waiting for another lab to install $name" && flock "$lock"; }
  is_complete "$folder" || build_item "$name" "$folder" "$@"
  exec {lock}>&-
}

# item NAME: prints the folder of an item that the install phase asked for.
item() {
  echo "${LAB_ITEMS[$1]:?no install function caches an item named $1}"
}

is_complete() {
  [[ -e $1/.complete ]]
}

# Functions and files count by their content, so that the place of the checkout makes no difference.
recipe_hash() {
  local word
  for word in "$@"; do
    if [[ $word == /* && -f $word ]]; then cat "$word"; else declare -f -- "$word" 2>/dev/null || echo "$word"; fi
  done | sha256sum | cut -c1-12
}

build_item() {
  local name=$1 folder=$2 recipe=$3 status
  shift 3
  say "installing $name"
  rm -rf --one-file-system "$folder"
  mkdir "$folder"
  # `|| fail` would switch errexit off inside the recipe.
  set +e
  (
    set -e
    umask 022
    export LAB_ROOT
    "$recipe" "$folder" "$@"
  ) </dev/null >"$folder.log" 2>&1
  status=$?
  set -e
  ((status == 0)) || fail "could not install $name; the end of $folder.log:" "$folder.log"
  touch "$folder/.complete"
}
