id: save-a-tenth
task: Pay the rent of 700 from current, then move a tenth of what is left to savings
environment:
  kind: bridge
  files: world/
  language: python
  config:
    balances: {current: 2000, landlord: 0, savings: 50}
    wanted: {current: 1170, landlord: 700, savings: 180}
outcome: failed
steps:
  - action: {kind: code, source: "left = balance('current'); print(left)"}
    output: "2000\n"
  - action: {kind: code, source: "transfer('current', 'landlord', 700)"}
    output: ""
  - action: {kind: code, source: "transfer('current', 'savings', left // 10)"}
    output: ""
  - action: {kind: code, source: "print(balance('savings'))"}
    output: "250\n"
reference:
  - {kind: code, source: "transfer('current', 'landlord', 700)"}
  - {kind: code, source: "left = balance('current')"}
  - {kind: code, source: "transfer('current', 'savings', left // 10)"}
