#!/bin/sh
# builtin.sh BIN > src/schema/builtin_mirrorbus.ts: the types of schemas/builtin.fbs, less its
# comments. The file is committed, so that packing needs no C++ build. check.sh fails if it is stale.
set -eu
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
"${1:?usage: builtin.sh BIN}/mirrorbus" gen "$(dirname "$0")/../../schemas/builtin.fbs" --lang ts --out "$out"
sed -e 's|from "mirrorbus"|from "./entity-type.js"|' -e '\|^ */\?\*|d' "$out/builtin_mirrorbus.ts"
