- id: sandfleet-check
  name: sandfleet check
  description: Judge sandbox files against a profile. Give it with `args`.
  language: node
  entry: sandfleet check --skip-foreign .
  # A change to .env or to an included file changes what an untouched compose file means.
  files: (\.(ya?ml|json)|\.env)$
  pass_filenames: false
