#!/usr/bin/env bash
# run.sh TEST_FILE [NEED...]: runs one file, or exits with 77 if a program or the packages are missing.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

for need in node "${@:2}"; do
  if [[ $need == node_modules ]]; then
    [[ -d node_modules ]] || missing="the packages: run 'npm ci' in $PWD"
  else
    command -v "$need" >/dev/null || missing="$need on PATH"
  fi
done
if [[ -z ${missing:-} ]] && (($(node -p 'parseInt(process.versions.node)') < 20)); then
  missing="Node.js 20 or later"
fi
if [[ -n ${missing:-} ]]; then
  echo "skipped: it needs $missing"
  exit 77
fi
exec node --test-reporter=spec "$1"
