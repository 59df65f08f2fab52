#!/usr/bin/env bash
# Runs a command beside a private Docker engine, for the tests marked `docker`. It needs root.
# The engine has a network of its own, so it changes nothing on the host and can pull nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ "$(id -u)" != 0 ]; then
    echo "A private Docker engine needs root, so its tests will be skipped." >&2
    exec "$@"
fi
sh scripts/docker.sh

folder=$(mktemp -d)
echo '{}' > "$folder/config.json"
unshare --mount --net sh -c 'ip link set lo up && exec dockerd "$@"' sh \
    --config-file "$folder/config.json" -H "unix://$folder/docker.sock" \
    --data-root "$folder/data" --exec-root "$folder/exec" --pidfile "$folder/pid" \
    --iptables=false --ip6tables=false --ip-forward=false --ip-masq=false --bridge=none \
    --cgroup-parent=/spanmend-tests >"$folder/log" 2>&1 &
engine=$!
trap 'kill $engine; wait $engine || true; rm -rf "$folder"' EXIT

export DOCKER_HOST=unix://$folder/docker.sock SPANMEND_TEST_ENGINE=$folder
export SPANMEND_TEST_ROOT=$PWD/.tools/debian.tar
.venv/bin/python -m tests.docker_engine || { cat "$folder/log" >&2; exit 1; }
"$@"
