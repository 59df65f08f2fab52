# scripts/record_examples.py recorded the exit codes and outputs by running the steps.
id: example-bad-migration
example: true
task: Migrate orders.csv to schema 2, where amounts are whole cents and a last column gives the currency.
environment:
  kind: shell
  setup:
  - |
    printf 'id,customer,amount\n1,ada,19.99\n2,bob,5.00\n3,cy,120.50\n' > orders.csv
    echo 1 > schema_version
outcome: failed
steps:
- action: cat schema_version orders.csv
  exit_code: 0
  output: |
    1
    id,customer,amount
    1,ada,19.99
    2,bob,5.00
    3,cy,120.50
- action: mkdir backup && cp orders.csv backup/
  exit_code: 0
  output: ''
- action: sed -i 's/\.[0-9]*$/00/' orders.csv
  exit_code: 0
  output: ''
- action: sed -i '1s/$/,currency/; 2,$s/^/EUR,/' orders.csv
  exit_code: 0
  output: ''
- action: echo 2 > schema_version
  exit_code: 0
  output: ''
- action: cat orders.csv
  exit_code: 0
  output: |
    id,customer,amount,currency
    EUR,1,ada,1900
    EUR,2,bob,500
    EUR,3,cy,12000
check:
  command: |
    grep -qx 2 schema_version &&
    printf 'id,customer,amount,currency\n1,ada,1999,EUR\n2,bob,500,EUR\n3,cy,12050,EUR\n' | diff - orders.csv
reference:
- sed -i 's/\.//' orders.csv
- sed -i '1s/$/,currency/; 2,$s/$/,EUR/' orders.csv
