#!/bin/sh
# bench.sh BIN: the swarm tick against @colyseus/schema, and a patched vector.
# BIN is the build's bin folder.
set -eu
MIRRORBUS_BIN=$(cd "${1:?usage: bench.sh BIN}" && pwd)
cd "$(dirname "$0")"
MIRRORBUS_SOURCE=$(cd ../.. && pwd)
export MIRRORBUS_BIN MIRRORBUS_SOURCE
[ -d node_modules ] || npm ci >&2
node build.js
npx esbuild bench/swarm.ts bench/vector.ts --bundle --packages=external --format=esm --platform=node \
  --target=es2022 --outdir=.build --log-level=warning
node .build/swarm.js
node .build/vector.js
