#!/bin/sh
# Installs uv, the locked dependencies and a sandbox, as far as they are missing.
# Arguments go to `uv sync`.
set -eu
cd "$(dirname "$0")/.."

. scripts/apt.sh

# The project's own uv, since an older one on PATH might not read the lock file.
uv=.tools/bin/uv
if [ ! -x "$uv" ]; then
    python3 -c 'import ensurepip' 2>/dev/null || install_from_apt python3-venv
    python3 -m venv --clear .tools
    .tools/bin/python -m pip install --quiet --disable-pip-version-check 'uv>=0.13,<0.14'
fi
"$uv" sync --frozen --inexact --quiet "$@"
.venv/bin/python -m spanmend.redaction.tokens  # compiles its rules, the first time

sandbox() { .venv/bin/python -m spanmend.sandboxes.choose "$1"; }
if ! sandbox bubblewrap 2>/dev/null; then
    if [ "$(uname)" = Linux ] && ! bwrap --overlay-src / --version >/dev/null 2>&1; then
        install_from_apt bubblewrap || true  # Docker may still do
    fi
    sandbox auto
fi
