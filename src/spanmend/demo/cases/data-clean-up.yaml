# scripts/record_examples.py recorded the exit codes and outputs by running the steps.
id: example-data-clean-up
example: true
task: Clean up subscribers.txt. Addresses are lower case, with no blank lines and no duplicates.
environment:
  kind: shell
  setup:
  - printf 'Ada@example.org\nbob@example.org\n\nada@example.org\nCy@example.org\nbob@example.org\n' > subscribers.txt
outcome: failed
steps:
- action: cat subscribers.txt
  exit_code: 0
  output: |
    Ada@example.org
    bob@example.org

    ada@example.org
    Cy@example.org
    bob@example.org
- action: sed -i '/^$/d; s/.*/\L&/' subscribers.txt
  exit_code: 0
  output: ''
- action: sort -u -o subscribers.txt subscribers.txt
  exit_code: 0
  output: ''
- action: cat subscribers.txt
  exit_code: 0
  output: |
    ada@example.org
    bob@example.org
    cy@example.org
- action: tr -d '\r' < subscribers.txt > subscribers.txt
  exit_code: 0
  output: ''
- action: ls
  exit_code: 0
  output: |
    subscribers.txt
check:
  command: printf 'ada@example.org\nbob@example.org\ncy@example.org\n' | diff - <(sort subscribers.txt)
