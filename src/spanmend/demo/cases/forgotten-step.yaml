# scripts/record_examples.py recorded the exit codes and outputs by running the steps.
id: example-forgotten-step
example: true
task: Release version 1.4.0. Set the version, then pack dist/tool.tar.gz with its checksum beside it.
environment:
  kind: shell
  setup:
  - mkdir tool && echo 1.3.2 > tool/VERSION && echo 'echo hello' > tool/run.sh
outcome: failed
steps:
- action: cat tool/VERSION
  exit_code: 0
  output: |
    1.3.2
- action: echo 1.4.0 > tool/VERSION
  exit_code: 0
  output: ''
- action: mkdir dist && tar -czf dist/tool.tar.gz tool
  exit_code: 0
  output: ''
- action: ls dist
  exit_code: 0
  output: |
    tool.tar.gz
check:
  command: cd dist && sha256sum -c SHA256SUMS && tar -xzOf tool.tar.gz tool/VERSION | grep -qx 1.4.0
reference:
- cd dist && sha256sum tool.tar.gz > SHA256SUMS
