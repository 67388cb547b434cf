#!/usr/bin/env bash
# Measures the age of a mirror at 1% and 5% packet loss, in a network namespace that ends with it.
# Usage: links_with_loss.sh [FOLDER OF mirrorbus-bench [OPTION...]]
# It needs unshare, ip, /dev/net/tun, and either root or user namespaces.
set -euo pipefail
bin=${1:-$(dirname "${BASH_SOURCE[0]}")/../../build/bin}
export MIRRORBUS_BENCH_OWN_NETWORK=1 PATH=$PATH:/usr/sbin
exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh \
  "$bin/mirrorbus-bench" "${@:2}" links_with_loss
