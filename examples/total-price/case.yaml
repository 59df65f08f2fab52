# An example written to show the format; no model made this run.
id: total-price
task: Write the sum of the price column to total.txt
environment:
  kind: shell
  files: start/
outcome: failed
steps:
  - action: head -2 prices.csv
    exit_code: 0
    output: "item,price\nrope,3\n"
  - action: cut -d, -f1 prices.csv | tail -n +2 >> column
    exit_code: 0
  - action: sed -i 's/^/+ /' column && expr 0 $(cat column) > total.txt
    exit_code: 2
check:
  command: bash /check/run.sh
  files: checks/
  protect: [prices.csv]
reference:
  - cut -d, -f2 prices.csv | tail -n +2 >> column
