#!/usr/bin/env bash
# Installs a finished build to a scratch prefix, then builds and runs a new project against it.
set -euo pipefail

build=${1:?usage: installed_package.sh BUILD_DIR}
scratch=$(mktemp -d)
publisher=
trap '[[ -z $publisher ]] || kill "$publisher"; rm -rf "$scratch"' EXIT

# Moved after installing, and with a space, so that no path can be baked in or left unquoted.
cmake --install "$build" --prefix "$scratch/staged" >/dev/null
prefix="$scratch/the prefix"
mv "$scratch/staged" "$prefix"
cd "$scratch"

"$prefix/bin/mirrorbus" new Player name:string:key pos:vec3 hp:ushort=100 --project game
cat >game/embedded.cc <<'END'
#include "mirrorbus/broker.h"
int main() { return mirrorbus::Broker::Start({.listen = {"inproc://broker"}}).ok() ? 0 : 1; }
END
cat >>game/CMakeLists.txt <<'END'
add_executable(embedded embedded.cc)
target_link_libraries(embedded PRIVATE mirrorbus::broker)
END
cmake -S game -B build -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$prefix" \
  -DCMAKE_CXX_FLAGS='-Wall -Wextra -Werror -Wno-missing-field-initializers'
cmake --build build --parallel 2

build/embedded
endpoint=ipc://$scratch/socket
build/publisher "$endpoint" &
publisher=$!
build/subscriber "$endpoint" >seen.txt
grep -m 1 'name=first hp=' seen.txt
"$prefix/bin/mirrorbus" dump player --connect "$endpoint" >dump.jsonl
grep '"name":"first"' dump.jsonl
echo "the installed package works"
