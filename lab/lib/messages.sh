# Standard output belongs to the command, so the lab speaks on standard error alone.

LAB_FAILURE=125

say() {
  echo "lab: $*" >&2
}

# refuse MESSAGE: the caller asked for something wrong.
refuse() {
  say "$1"
  exit 2
}

# fail MESSAGE [LOG]: the lab could not do its job.
fail() {
  say "$1"
  [[ ! -s ${2-} ]] || tail -n 20 "$2" | sed 's/^/  /' >&2
  exit "$LAB_FAILURE"
}
