#!/usr/bin/env bash
# Made the data in this folder. Both programs are built from release 0.1, commit afa41f3.
#
# usage: make.sh MIRRORBUS MAKE EMPTY_POSTGRESQL_URL tcp://127.0.0.1:PORT
set -euo pipefail
mirrorbus=$1 make=$2 url=$3
export MIRRORBUS_BROKER=$4 MIRRORBUS_KEY=app.key MIRRORBUS_SERVER_KEY=broker.pub
out=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -r "$work"' EXIT
cd "$work"

"$mirrorbus" keygen broker >/dev/null
echo 'key_file = "broker.key"' >broker.toml
for user in app ada bob; do
  printf "[users.%s]\nkeys = ['%s']\n" $user "$("$mirrorbus" keygen $user)"
  printf '%s = ["*"]\n' subscribe write
  [[ $user != app ]] || printf '%s = ["*"]\n' publish admin
done >>broker.toml

for storage in "--cluster=$url" --data=data; do
  for round in 1 2; do
    "$mirrorbus" broker --config broker.toml "$storage" &
    "$make" "$MIRRORBUS_BROKER" $round
    for topic in board/1 minutes room; do
      "$mirrorbus" dump $topic --all >"$out/${topic/\//-}.jsonl"
    done
    kill $!
    wait $!
  done
done
cp data/mirrorbus.db "$out/sqlite.db"
pg_dump --schema=mirrorbus --no-owner "$url" | grep -v '^\\\(un\)\?restrict ' >"$out/postgresql.sql"
