# Puts programs on the lab's PATH.

# expose PROGRAM...: under their own names.
expose() {
  ln -sf "$@" "$SANDFLEET_LAB_DIR/bin/"
}

# expose_as NAME [VARIABLE=VALUE...] PROGRAM [ARGUMENT...]
expose_as() {
  write_launcher "$SANDFLEET_LAB_DIR/bin/$1" "${@:2}"
}

# write_launcher FILE [VARIABLE=VALUE...] PROGRAM [ARGUMENT...]
write_launcher() {
  local file=$1
  shift
  # The file may be a link into the shared cache.
  rm -f "$file"
  printf '#!/bin/sh\nexec /usr/bin/env %s "$@"\n' "${*@Q}" >"$file"
  chmod +x "$file"
}
