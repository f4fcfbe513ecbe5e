name: sandfleet check
description: Judge sandbox files against a profile, and write the findings as SARIF.

inputs:
  paths:
    description: The files and folders to judge, one a line.
    default: .
  profile:
    description: The ceiling, such as T0.H1.N2. Without it, only environment files can be rejected.
    default: ""
  allow:
    description: The domains that N1 may reach, one a line.
    default: ""
  exceptions:
    description: A file with a list of `exceptions`.
    default: ""
  sarif-file:
    description: Where to write the SARIF report. It is written also when the check fails.
    default: sandfleet.sarif

runs:
  using: composite
  steps:
    - name: Check
      shell: bash
      # Inputs go through the environment, so that none of them is read as shell code.
      env:
        CHECK_PATHS: ${{ inputs.paths }}
        CHECK_PROFILE: ${{ inputs.profile }}
        CHECK_ALLOW: ${{ inputs.allow }}
        CHECK_EXCEPTIONS: ${{ inputs.exceptions }}
        CHECK_SARIF: ${{ inputs.sarif-file }}
      run: |
        arguments=()
        if [[ -n $CHECK_PROFILE ]]; then arguments+=(--profile "$CHECK_PROFILE"); fi
        if [[ -n $CHECK_EXCEPTIONS ]]; then arguments+=(--exceptions "$CHECK_EXCEPTIONS"); fi
        while read -r name; do if [[ -n $name ]]; then arguments+=(--allow "$name"); fi; done <<<"$CHECK_ALLOW"
        arguments+=(--)
        while read -r path; do if [[ -n $path ]]; then arguments+=("$path"); fi; done <<<"$CHECK_PATHS"

        check=("$GITHUB_ACTION_PATH/scripts/check-on-demand")
        "${check[@]}" --format sarif "${arguments[@]}" >"$CHECK_SARIF" 2>/dev/null || true

        # The report quotes the files under review, which must not be able to give the runner commands.
        pause=$(node -p "crypto.randomUUID()")
        echo "::stop-commands::$pause"
        trap 'echo "::$pause::"' EXIT
        "${check[@]}" "${arguments[@]}" 2>&1
