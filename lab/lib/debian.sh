# Debian packages, fetched with a private apt state and unpacked into the cache.

DEBIAN_KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

# debian_packages ITEM SUITE PACKAGE...: unpacks exactly these packages into the item's root/, and puts a
# launcher for each program in its bin/. Name the libraries too, apart from those that apt itself needs.
debian_packages() {
  cache_item "$1" unpack_debian_packages "${@:2}"
}

unpack_debian_packages() {
  local folder=$1 suite=$2 package program libraries
  shift 2
  mkdir "$folder"/{bin,downloads,root}
  (cd "$folder/downloads" && private_apt "$suite" download "$@")
  for package in "$folder"/downloads/*.deb; do
    dpkg -x "$package" "$folder/root"
  done
  rm -r "$folder/downloads"

  shopt -s nullglob
  libraries=$(printf '%s\n' "$folder"/root{,/usr}/lib/*-linux-gnu* | paste -sd:)
  for program in "$folder"/root{,/usr}/{bin,sbin}/*; do
    write_launcher "$folder/bin/${program##*/}" ${libraries:+"LD_LIBRARY_PATH=$libraries"} "$program"
  done
}

debian_mirror() {
  local mirror=${SANDFLEET_LAB_MIRROR-}
  if [[ -z $mirror ]]; then
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | awk '/\/debian\/?$/ && !found++')
  fi
  [[ -n $mirror ]] || fail "apt has no Debian source; set SANDFLEET_LAB_MIRROR to the URL of a Debian mirror"
  echo "${mirror%/}"
}

# private_apt SUITE ARGUMENT...: apt-get for one suite, as if nothing were installed.
private_apt() (
  local suite=$1 state=$LAB_CACHE/apt/$1 mirror
  shift
  [[ -f $DEBIAN_KEYRING ]] || fail "$DEBIAN_KEYRING is missing; install debian-archive-keyring"
  mirror=$(debian_mirror)
  mkdir -p "$state"/{lists,archives}/partial "$state/empty"
  exec 9>"$state/lock"
  flock 9

  : >"$state/status"
  # The machine's own hooks would act on the machine's own apt folders.
  cat >"$state/apt.conf" <<CONFIG
#clear APT::Update;
#clear APT::Default-Release;
Dir::Cache "$state";
Dir::Etc::Preferences "$state/status";
Dir::Etc::PreferencesParts "$state/empty";
Dir::Etc::SourceList "$state/sources.list";
Dir::Etc::SourceParts "$state/empty";
Dir::State "$state";
Dir::State::status "$state/status";
Acquire::Languages "none";
Acquire::Retries "3";
APT::Sandbox::User "root";
CONFIG
  local source="deb [signed-by=$DEBIAN_KEYRING] $mirror $suite main"
  # Mirrors drop superseded packages, so an old index names files that are gone.
  if ! grep -qsxF "$source" "$state/sources.list" || [[ -z $(find "$state" -name updated -mmin -60) ]]; then
    rm -f "$state/updated"
    echo "$source" >"$state/sources.list"
    apt-get --config-file "$state/apt.conf" --error-on=any update
    touch "$state/updated"
  fi
  apt-get --config-file "$state/apt.conf" --yes "$@"
)
