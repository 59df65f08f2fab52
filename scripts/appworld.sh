#!/bin/sh
# Installs AppWorld's engine in a Python of its own, for the tests marked `appworld`.
# They make their own task, so none of AppWorld's data is downloaded. Run setup.sh first.
set -eu
cd "$(dirname "$0")/.."

release=appworld==0.1.3.post1
venv=$PWD/.tools/appworld
[ "$(cat "$venv/installed" 2>/dev/null)" != "$release" ] || exit 0

.tools/bin/uv venv --quiet --clear --python .venv/bin/python "$venv"
.tools/bin/uv pip install --quiet --no-config --compile-bytecode --python "$venv/bin/python" "$release"
APPWORLD_CACHE=$venv/cache "$venv/bin/appworld" install >/dev/null
# The sandbox shows it read-only, so what was just unpacked would be compiled at every start.
"$venv/bin/python" -m compileall -q "$venv"/lib/*/site-packages/appworld
echo "$release" >"$venv/installed"
