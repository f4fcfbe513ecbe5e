# Compiles the lab's own TypeScript into lab/dist when a source has changed.
compile_typescript() (
  local compiler sources
  cd "$LAB_ROOT" || return
  exec 9<.
  flock 9
  sources=$(find . -name dist -prune -o \( -name '*.ts' -o -name tsconfig.json \) -print0 | sort -z |
    xargs -0 sha256sum | sha256sum)
  [[ ! -f dist/.sources || $(<dist/.sources) != "$sources" ]] || return 0

  compiler=$(node -p 'require.resolve("typescript/bin/tsc")' 2>/dev/null) || fail "run 'npm ci' first"
  say "compiling lab/dist"
  rm -f dist/.sources
  # Checking types takes several times longer, and is the job of `tsc -p lab --noEmit`.
  node "$compiler" --noCheck >&2 || fail "could not compile the lab's TypeScript"
  echo "$sources" >dist/.sources
)
