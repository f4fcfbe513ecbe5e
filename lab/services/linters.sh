# Linters that npm does not have.

install_linters() {
  conda_packages linters actionlint shellcheck
}

start_linters() {
  expose "$(item linters)/bin/actionlint" "$(item linters)/bin/shellcheck"
}
