#!/usr/bin/env bash
# Drives the fix loop with a local model on cases.yaml. Run `make setup` first; needs micromamba.
#
#     benchmarks/fix_loop/run.sh WORK
#
# The model, llama.cpp and the runs go under WORK. Run it again to go on after an interruption.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$here/../..
python=${PYTHON:-$root/.venv/bin/python}
model=HuggingFaceTB/SmolLM2-1.7B-Instruct
mkdir -p "$1" && cd "$1"

[ -x llama/bin/llama-server ] || micromamba create -y -q -p "$PWD/llama" -c conda-forge 'llama.cpp=*=cpu*'
if [ ! -f model.gguf ]; then
    "$root/.tools/bin/uv" run --no-project --with gguf,huggingface_hub,ml_dtypes,safetensors \
        "$here/to_gguf.py" $model model.part
    mv model.part model.gguf
fi

port=$("$python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
llama/bin/llama-server --model model.gguf --host 127.0.0.1 --port "$port" \
    --ctx-size 4096 --parallel 1 >server.log 2>&1 &
trap "kill $!" EXIT

"$python" "$here/measure.py" $model "http://127.0.0.1:$port/v1" runs
