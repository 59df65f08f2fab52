#!/bin/sh
# Installs three agent frameworks in a Python of their own, which stands for a project's in
# tests/environments/test_frameworks.py. Run setup.sh first.
set -eu
cd "$(dirname "$0")/.."

releases="openai-agents==0.30.0 openai==3.76.1 pydantic-ai-slim==2.85.0 pydantic==2.14.4
langchain==1.7.1 langchain-core==1.9.7 langgraph==1.3.6
opentelemetry-sdk==1.45.3 opentelemetry-exporter-otlp-json-file==0.66b2
opentelemetry-util-genai==1.3b0 opentelemetry-instrumentation-genai-langchain==1.3b0
opentelemetry-instrumentation-genai-openai==1.3b0
opentelemetry-instrumentation-genai-openai-agents==1.3b0"
venv=$PWD/.tools/frameworks
[ "$(cat "$venv/installed" 2>/dev/null)" != "$releases" ] || exit 0

# Nothing is compiled here. Recording a run compiles the modules that it uses, in half the time.
.tools/bin/uv venv --quiet --clear --python .venv/bin/python "$venv"
.tools/bin/uv pip install --quiet --no-config --python "$venv/bin/python" $releases
echo "$releases" >"$venv/installed"
