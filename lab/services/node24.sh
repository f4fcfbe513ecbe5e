# The newest long-term release of Node.js that the package supports, in place of the machine's.

install_node24() {
  conda_packages node24 nodejs=24
}

start_node24() {
  expose "$(item node24)/bin/node"
}
