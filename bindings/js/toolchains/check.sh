#!/bin/sh
# check.sh BIN: runs the packed package under bundlers, test runners and reactive frameworks.
# BIN is the build's bin folder. It needs flatc and chromium, and installs some 450 packages.
set -eu
MIRRORBUS_BIN=$(cd "${1:?usage: check.sh BIN}" && pwd)
cd "$(dirname "$0")/.."
here=$PWD
MIRRORBUS_SOURCE=$(cd ../.. && pwd)
export MIRRORBUS_BIN MIRRORBUS_SOURCE
export npm_config_audit=false npm_config_fund=false npm_config_loglevel=error
clean=$(mktemp -d)
trap 'rm -rf "$clean"' EXIT

npm ci --prefer-offline
npm pack --pack-destination "$clean"
cp toolchains/package.json toolchains/scenario.cjs "$clean"
node_modules/.bin/esbuild test/toolchains.ts --bundle --packages=external --format=esm \
  --platform=node --outfile="$clean/toolchains.mjs" --log-level=warning
cd "$clean"
npm install --prefer-offline ./mirrorbus-*.tgz
ln -s "$here/node_modules/playwright-core" node_modules/
node --test --test-reporter=spec --test-timeout=600000 toolchains.mjs
