#!/bin/sh
# check.sh BIN: lints, packs, and tests the package as installed outside the checkout.
# BIN is the build's bin folder. It needs flatc and chromium.
set -eu
MIRRORBUS_BIN=$(cd "${1:?usage: check.sh BIN}" && pwd)
cd "$(dirname "$0")"
here=$PWD
MIRRORBUS_SOURCE=$(cd ../.. && pwd)
export MIRRORBUS_BIN MIRRORBUS_SOURCE
export npm_config_audit=false npm_config_fund=false npm_config_loglevel=error
PATH=$here/node_modules/.bin:$PATH
clean=$(mktemp -d)
trap 'rm -rf "$clean"' EXIT

./builtin.sh "$MIRRORBUS_BIN" | cmp - src/schema/builtin_mirrorbus.ts ||
  { echo "builtin_mirrorbus.ts is stale: see builtin.sh" >&2 && exit 1; }

npm ci --prefer-offline
npm pack --pack-destination "$clean"

board=../../examples/whiteboard
for schema in ../../tests/conformance/scripts/*.fbs ../../tests/unit/schema/fbs/current.fbs \
  ../../tests/unit/schema/fbs/rig.fbs ../../tests/unit/schema/fbs/hunt.fbs $board/whiteboard.fbs \
  ../../tests/endurance/counter.fbs; do
  "$MIRRORBUS_BIN/mirrorbus" gen "$schema" --lang ts --out test/generated
done
cp test/generated/whiteboard_mirrorbus.ts $board/page/

lint() {
  prettier --config package.json --check --log-level warn . $board/*.mjs $board/page/[!w]* &&
    tsc -p test && tsc -p $board &&
    cd ../.. && eslint --config bindings/js/eslint.config.js bindings/js examples/whiteboard tests/released
}
(lint) &
linting=$!

esbuild test/*.test.ts test/*/*.test.ts --bundle --packages=external --format=esm --platform=node \
  --entry-names='[name]' --out-extension:.js=.mjs --outdir="$clean" --log-level=warning
cp test/generated/*.ts "$clean"
released=$MIRRORBUS_SOURCE/tests/released/0.1
cp "$released/program.ts" "$clean"
"$MIRRORBUS_BIN/mirrorbus" gen "$released/shop.fbs" --lang ts --out "$clean"

# The released program's broker stores by default, and must not do so in the user's home.
export XDG_STATE_HOME="$clean/state"

run_tests() { node --test --test-reporter=spec --test-timeout=240000 "$@"; }

# Tests mostly wait, so files run side by side. The longest has a process of its own, to start first.
# Those that measure a link, or set short timeouts, wait until nothing else needs the processors.
mkdir "$clean/board" "$clean/timed"
mv "$clean/whiteboard.test.mjs" "$clean/board"
for name in narrow-link page-time tokens; do mv "$clean/$name.test.mjs" "$clean/timed"; done
status=0
(
  cd "$clean" &&
    echo '{"type": "module"}' >package.json &&
    npm install --prefer-offline ./mirrorbus-*.tgz &&
    for name in playwright-core esbuild flatbuffers @vue; do
      ln -s "$here/node_modules/$name" node_modules/
    done &&
    tsc --strict --module nodenext --target es2022 --typeRoots "$here/node_modules/@types" ./*.ts &&
    node program.js "$MIRRORBUS_BIN/mirrorbus" "$released/shop.fbs" &&
    PATH=$MIRRORBUS_BIN:$PATH "$MIRRORBUS_SOURCE/tests/docs/check.py" typescript node_modules
) || status=1
cd "$clean"
run_tests board/*.test.mjs >board/report 2>&1 &
whiteboard=$!
run_tests --test-concurrency=2 ./*.test.mjs || status=1
wait $whiteboard || status=1
cat board/report
wait $linting || status=1
run_tests --test-concurrency=2 timed/*.test.mjs || status=1
exit $status
