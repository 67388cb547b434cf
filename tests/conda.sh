#!/usr/bin/env bash
# Builds and tests mirrorbus on conda-forge's current compiler and libraries, and then has that build
# and the one in build/ replicate through each other. It needs micromamba, and is not part of CI.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=run
source ./run

readonly FOLDER=$PWD/build-conda

in_environment() { micromamba run -p "$FOLDER/env" "$@"; }

# talk PUBLISHER BROKER SUBSCRIBER: one program in each role.
talk() (
  scratch=$(mktemp -d)
  XDG_STATE_HOME=$scratch "$2" broker --listen "ipc://$scratch/broker" 2>/dev/null &
  broker=$!
  trap 'kill "$broker"; rm -r "$scratch"' EXIT
  echo '{"put": {"name": "ada", "x": 1.5}}' |
    "$1" pub arena --schema examples/quickstart/game.fbs --broker "ipc://$scratch/broker"
  dumped=$("$3" dump arena --broker "ipc://$scratch/broker")
  [[ $dumped == *'"ada"'*'1.5'*'"verified"'*true* ]]
)

[[ -d $FOLDER/env ]] || micromamba create -y -p "$FOLDER/env" -c conda-forge "${CONDA_PACKAGES[@]}"
# Unoptimised: this is about building and behaving alike, not about speed. conda-forge has no libjwt.
in_environment cmake -S . -B "$FOLDER/build" -G Ninja -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0 \
  -DCMAKE_PREFIX_PATH="$FOLDER/env" -DMIRRORBUS_EXAMPLES=OFF -DMIRRORBUS_JWT=OFF
in_environment cmake --build "$FOLDER/build" --parallel "$JOBS"
in_environment ctest --test-dir "$FOLDER/build" --parallel "$JOBS" --output-on-failure

./run build
talk "$FOLDER/build/bin/mirrorbus" build/bin/mirrorbus "$FOLDER/build/bin/mirrorbus"
talk build/bin/mirrorbus "$FOLDER/build/bin/mirrorbus" build/bin/mirrorbus
echo "The two builds replicate through each other."
