# The real Pulumi engine. conda-forge packages the CLI alone, so its plugins come from lab/pulumi.

install_pulumi() {
  conda_packages pulumi pulumi-core=3.125.0
  compile_typescript
}

start_pulumi() {
  LAB_NODE=$(node -p process.execPath)
  if [[ -n ${SANDFLEET_LAB_PULUMI-} ]]; then
    [[ -x $SANDFLEET_LAB_PULUMI/bin/pulumi ]] || fail "SANDFLEET_LAB_PULUMI has no bin/pulumi"
    ln -s "$SANDFLEET_LAB_PULUMI/bin/pulumi" "$SANDFLEET_LAB_DIR/bin/pulumi"
  else
    # The engine warns about a language plugin that is not beside its own binary, and it resolves symbolic links.
    ln "$(realpath "$(item pulumi)/bin/pulumi")" "$SANDFLEET_LAB_DIR/bin/pulumi"
    expose_as pulumi-language-nodejs "$LAB_NODE" "$LAB_ROOT/dist/pulumi/language-host.js"
    expose_as pulumi-analyzer-policy "$LAB_NODE" "$LAB_ROOT/dist/pulumi/policy-launcher.js"
  fi

  export PULUMI_HOME=$SANDFLEET_LAB_DIR/pulumi
  export PULUMI_CONFIG_PASSPHRASE=${PULUMI_CONFIG_PASSPHRASE-lab}
  export PULUMI_SKIP_UPDATE_CHECK=true PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true
  mkdir -p "$PULUMI_HOME/state"
  node -p 'JSON.stringify({ current: process.argv[1] })' "file://$PULUMI_HOME/state" >"$PULUMI_HOME/credentials.json"
}

# pulumi_plugin PACKAGE SDK SCRIPT [ARGUMENT...]: serves PACKAGE with `node lab/dist/SCRIPT VERSION ARGUMENT...`.
# The engine asks for the version that the npm package SDK names.
pulumi_plugin() {
  local package=$1 sdk=$2 script=$3 version folder
  shift 3
  version=$(cd "$LAB_ROOT" && node -p 'const sdk = require(process.argv[1]); sdk.pulumi?.version ?? sdk.version' \
    "$sdk/package.json" 2>/dev/null) || fail "$sdk is not installed; run 'npm ci'"
  folder=$PULUMI_HOME/plugins/resource-$package-v$version
  mkdir -p "$folder"
  local official=${SANDFLEET_LAB_PULUMI-}/plugins/${folder##*/}/pulumi-resource-$package
  if [[ -n ${SANDFLEET_LAB_PULUMI-} && -x $official ]]; then
    ln -s "$official" "$folder/"
    return
  fi
  write_launcher "$folder/pulumi-resource-$package" "$LAB_NODE" "$LAB_ROOT/dist/$script" "$version" "$@"
}

# terraform_plugin PACKAGE SDK ITEM: serves PACKAGE with the Terraform provider in a conda item, through the
# tables in lab/pulumi/bridge/packages/PACKAGE.ts.
terraform_plugin() {
  local binary
  binary=$(find "$(item "$3")/plugins" -name 'terraform-provider-*' -not -type d -print -quit)
  [[ -n $binary ]] || fail "the item $3 holds no Terraform provider"
  pulumi_plugin "$1" "$2" pulumi/bridge/main.js "$1" "$binary"
}
