#!/usr/bin/env bash
# Installs the Python package into a clean environment outside the checkout, and checks it there.
# Usage: check.sh [BUILD]. BUILD (default: build) has the C++ examples, and has filled ccache.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$(realpath "${1:-$root/build}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python3 -m venv "$scratch/venv"
export PATH=$scratch/venv/bin:$PATH PYTHONDONTWRITEBYTECODE=1 RUFF_NO_CACHE=true
unset PYTHONPATH
# With the compiler and flags of BUILD, and a folder at its depth, the libraries' objects come from ccache.
cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }
CXX=$(cached CMAKE_CXX_COMPILER) pip install --quiet --disable-pip-version-check --no-compile "${root}[dev]" \
  --config-settings=build-dir=build-python \
  --config-settings=cmake.define.MIRRORBUS_WERROR="$(cached MIRRORBUS_WERROR)"

cd "$root"
ruff check .
ruff format --check .
mypy --cache-dir "$scratch/mypy" bindings/python/mirrorbus bindings/python/bench/swarm.py \
  examples/python/telemetry.py

cd "$scratch"
python "$root/tests/released/0.1/program.py"
python "$root/tests/docs/check.py" python
MIRRORBUS_BUILD=$build pytest --quiet -p no:cacheprovider "$root/bindings/python/tests"
