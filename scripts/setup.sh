#!/bin/sh
# Installs uv, the locked dependencies and a sandbox, as far as they are missing.
# Arguments go to `uv sync`.
set -eu
cd "$(dirname "$0")/.."

# Installs Debian packages if that is allowed without a password; otherwise says how, and stops.
install_from_apt() {
    steps="apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $*"
    if ! command -v apt-get >/dev/null; then
        echo "Install $* with your system's package manager, then run this again." >&2
        exit 1
    elif [ "$(id -u)" = 0 ]; then
        sh -c "$steps"
    elif sudo -n true 2>/dev/null; then
        sudo -n sh -c "$steps"
    else
        echo "Run this, then try again:  sudo sh -c 'apt-get update && apt-get install -y $*'" >&2
        exit 1
    fi
}

# The project's own uv, since an older one on PATH might not read the lock file.
uv=.tools/bin/uv
if [ ! -x "$uv" ]; then
    python3 -c 'import ensurepip' 2>/dev/null || install_from_apt python3-venv
    python3 -m venv --clear .tools
    .tools/bin/python -m pip install --quiet --disable-pip-version-check 'uv>=0.13,<0.14'
fi
"$uv" sync --frozen --inexact --quiet "$@"

if ! problem=$(.venv/bin/python -m spanmend.sandboxes.choose 2>&1); then
    case $problem in
    *"need bubblewrap"*) install_from_apt bubblewrap ;;
    esac
    .venv/bin/python -m spanmend.sandboxes.choose
fi
