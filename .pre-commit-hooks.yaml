- id: sandfleet-check
  name: sandfleet check
  description: Judge sandbox files against a profile. Give it with `args`.
  language: script
  entry: scripts/check-on-demand --skip-foreign .
  # A change to .env or to an included file changes what an untouched compose file means.
  files: (\.(ya?ml|json|toml)|\.env|Dockerfile)$
  pass_filenames: false
