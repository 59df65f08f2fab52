#!/usr/bin/env bash
# Measures the fix loop with a local model. Run `make setup` first; needs micromamba.
#
#     benchmarks/fix_loop/run.sh RESULTS WORK [EPISODES [PART]]
#
# RESULTS holds InterCode's results files. The model, its server and the runs go under WORK.
# Run it again to go on after an interruption.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$here/../..
python=${PYTHON:-$root/.venv/bin/python}
results=$(cd "$1" && pwd)
mkdir -p "$2" && cd "$2"

install() { [ -d "$1" ] || micromamba create -y -q -p "$PWD/$1" -c conda-forge "$1=*=cpu*"; }
# conda-forge's llama.cpp uses no AVX, so it only quantises, and Ollama serves.
install ollama
if [ ! -f model.gguf ]; then
    install llama.cpp
    "$root/.tools/bin/uv" run --no-project --with gguf,huggingface_hub,ml_dtypes,safetensors \
        "$here/to_gguf.py" HuggingFaceTB/SmolLM3-3B whole.gguf
    llama.cpp/bin/llama-quantize whole.gguf model.part Q4_0
    mv model.part model.gguf && rm whole.gguf
fi

port=$("$python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
export OLLAMA_HOST=127.0.0.1:$port OLLAMA_NO_CLOUD=1 OLLAMA_KEEP_ALIVE=-1 OLLAMA_NUM_PARALLEL=6
HOME=$PWD ollama/bin/ollama serve >server.log 2>&1 &
trap "kill $!" EXIT
for _ in $(seq 60); do HOME=$PWD ollama/bin/ollama list >/dev/null 2>&1 && break; sleep 1; done
{ cat "$here/Modelfile"; echo "PARAMETER num_thread ${THREADS:-$(nproc)}"; } >Modelfile
HOME=$PWD ollama/bin/ollama create smollm3 >/dev/null 2>&1

"$python" "$here/measure.py" "$results" smollm3 "http://$OLLAMA_HOST/v1" runs "${@:3}"
