#!/bin/sh
# Adds the train extra, and TRL for a test, to .venv with a CPU build of torch. The lock file's is a
# CUDA build of several GB, so `uv sync` must not be given either; without them, it leaves torch be.
set -eu
cd "$(dirname "$0")/.."

sh scripts/setup.sh
python=.venv/bin/python
uv=.tools/bin/uv

has_cpu_torch() {
    "$python" - 2>/dev/null <<'END'
import importlib.metadata as installed, platform, re
cuda = [each for each in installed.requires("torch") if re.match("nvidia-|cuda-", each)]
raise SystemExit(bool(cuda) and platform.system() == "Linux")
END
}

if ! has_cpu_torch; then
    # pip, since its configuration says where CPU builds are. No dependencies yet: they may be CUDA.
    "$python" -m ensurepip >/dev/null
    "$python" -m pip install --quiet --disable-pip-version-check --no-deps --force-reinstall \
        'torch==2.13.0'
    if ! has_cpu_torch; then
        "$uv" pip uninstall --quiet --python "$python" torch
        echo "pip chose a CUDA build of torch. Set PIP_EXTRA_INDEX_URL to PyTorch's CPU index." >&2
        exit 1
    fi
fi

locked=$(mktemp)
trap 'rm -f "$locked"' EXIT
"$uv" export --frozen --quiet --extra train --group trl --prune torch --no-emit-project \
    --no-hashes >"$locked"
"$uv" pip install --quiet --python "$python" --no-deps --requirements "$locked"
# torch is there already, so this adds only what it needs.
"$uv" pip install --quiet --python "$python" --constraints "$locked" torch
