# scripts/record_examples.py recorded the exit codes and outputs by running the steps.
id: missing-folder
example: true
task: Copy report.txt into the folder out.
environment:
  kind: shell
  setup:
  - echo done > report.txt
outcome: failed
steps:
- action: cp report.txt out/report.txt
  exit_code: 1
  output: |
    cp: cannot create regular file 'out/report.txt': No such file or directory
check:
  command: cmp report.txt out/report.txt && grep -qx done report.txt
---
id: not-executable
example: true
task: Run build.sh, which writes the file built.
environment:
  kind: shell
  setup:
  - printf '#!/bin/sh\necho ok > built\n' > build.sh
outcome: failed
steps:
- action: ./build.sh
  exit_code: 126
  output: |
    bash: line 1: ./build.sh: Permission denied
check:
  command: grep -qx ok built
---
id: misspelt-file
example: true
task: Copy the configuration to backup.ini.
environment:
  kind: shell
  setup:
  - echo a=1 > config.ini
outcome: failed
steps:
- action: ls
  exit_code: 0
  output: |
    config.ini
- action: cp confg.ini backup.ini
  exit_code: 1
  output: |
    cp: cannot stat 'confg.ini': No such file or directory
check:
  command: cmp config.ini backup.ini
---
id: remove-folder
example: true
task: Delete the folder cache.
environment:
  kind: shell
  setup:
  - mkdir cache; touch cache/a keep
outcome: failed
steps:
- action: rm cache
  exit_code: 1
  output: |
    rm: cannot remove 'cache': Is a directory
check:
  command: test ! -e cache -a -e keep
---
id: copy-folder
example: true
task: Copy the folder src to dst.
environment:
  kind: shell
  setup:
  - mkdir src; echo x > src/a
outcome: failed
steps:
- action: cp src dst
  exit_code: 1
  output: |
    cp: -r not specified; omitting directory 'src'
check:
  command: grep -qx x dst/a && grep -qx x src/a
---
id: nested-folders
example: true
task: Create the folder logs/2024/may.
environment:
  kind: shell
outcome: failed
steps:
- action: mkdir logs/2024/may
  exit_code: 1
  output: "mkdir: cannot create directory \u2018logs/2024/may\u2019: No such file or directory\n"
check:
  command: test -d logs/2024/may
---
id: space-in-name
example: true
task: Rename 'my notes.txt' to notes.txt.
environment:
  kind: shell
  setup:
  - echo n > 'my notes.txt'
outcome: failed
steps:
- action: mv my notes.txt notes.txt
  exit_code: 1
  output: |
    mv: target 'notes.txt': No such file or directory
check:
  command: grep -qx n notes.txt && test ! -e 'my notes.txt'
---
id: unterminated-sed
example: true
task: Change the port from 80 to 8080 in app.conf.
environment:
  kind: shell
  setup:
  - echo port=80 > app.conf
outcome: failed
steps:
- action: sed -i 's/80/8080' app.conf
  exit_code: 1
  output: |
    sed: -e expression #1, char 9: unterminated `s' command
check:
  command: grep -qx port=8080 app.conf
---
id: slash-in-sed
example: true
task: Replace /old with /new in paths.txt.
environment:
  kind: shell
  setup:
  - echo /old/bin > paths.txt
outcome: failed
steps:
- action: sed -i 's//old//new/' paths.txt
  exit_code: 1
  output: |
    sed: -e expression #1, char 8: unknown option to `s'
check:
  command: grep -qx /new/bin paths.txt
---
id: wrong-compression
example: true
task: Unpack data.tar.
environment:
  kind: shell
  setup:
  - echo d > data.txt; tar -cf data.tar data.txt; rm data.txt
outcome: failed
steps:
- action: tar -xzf data.tar
  exit_code: 2
  output: |2

    gzip: stdin: not in gzip format
    tar: Child returned status 1
    tar: Error is not recoverable: exiting now
check:
  command: grep -qx d data.txt
---
id: tar-without-create
example: true
task: Pack the folder site into site.tar.gz.
environment:
  kind: shell
  setup:
  - mkdir site; echo i > site/index
outcome: failed
steps:
- action: tar -zf site.tar.gz site
  exit_code: 2
  output: |
    tar: You must specify one of the '-Acdtrux', '--delete' or '--test-label' options
    Try 'tar --help' or 'tar --usage' for more information.
check:
  command: tar -tzf site.tar.gz | grep -q index
---
id: misspelt-program
example: true
task: Write the lines of app.log that contain WARN to warnings.txt.
environment:
  kind: shell
  setup:
  - printf 'INFO a\nWARN b\n' > app.log
outcome: failed
steps:
- action: gerp WARN app.log > warnings.txt
  exit_code: 127
  output: |
    bash: line 1: gerp: command not found
check:
  command: '[ "$(cat warnings.txt)" = ''WARN b'' ]'
---
id: wrong-case
example: true
task: Write the lines of app.log that mention a timeout, in any letter case, to slow.txt.
environment:
  kind: shell
  setup:
  - printf 'ok\nTIMEOUT db\n' > app.log
outcome: failed
steps:
- action: grep timeout app.log > slow.txt
  exit_code: 1
  output: ''
check:
  command: '[ "$(cat slow.txt)" = ''TIMEOUT db'' ]'
---
id: unknown-option
example: true
task: Sort numbers.txt by value into sorted.txt.
environment:
  kind: shell
  setup:
  - printf '10\n9\n100\n' > numbers.txt
outcome: failed
steps:
- action: sort --by-value numbers.txt > sorted.txt
  exit_code: 2
  output: |
    sort: unrecognized option '--by-value'
    Try 'sort --help' for more information.
check:
  command: '[ "$(xargs < sorted.txt)" = ''9 10 100'' ]'
---
id: cut-without-field
example: true
task: Write the second column of people.csv to ages.txt.
environment:
  kind: shell
  setup:
  - printf 'ada,36\nbob,41\n' > people.csv
outcome: failed
steps:
- action: cut -d, people.csv > ages.txt
  exit_code: 1
  output: |
    cut: you must specify a list of bytes, characters, or fields
    Try 'cut --help' for more information.
check:
  command: '[ "$(xargs < ages.txt)" = ''36 41'' ]'
---
id: unclosed-quote
example: true
task: 'Write the words: it''s done to status.txt.'
environment:
  kind: shell
outcome: failed
steps:
- action: echo 'it's done' > status.txt
  exit_code: 2
  output: |
    bash: -c: line 1: unexpected EOF while looking for matching `''
check:
  command: grep -qx "it's done" status.txt
---
id: loop-without-do
example: true
task: Create the empty files a.txt, b.txt and c.txt.
environment:
  kind: shell
outcome: failed
steps:
- action: for n in a b c; touch $n.txt; done
  exit_code: 2
  output: |
    bash: -c: line 1: syntax error near unexpected token `touch'
    bash: -c: line 1: `for n in a b c; touch $n.txt; done'
check:
  command: test -e a.txt -a -e b.txt -a -e c.txt
---
id: link-exists
example: true
task: Point the link current at v2.
environment:
  kind: shell
  setup:
  - touch v1 v2; ln -s v1 current
outcome: failed
steps:
- action: ln -s v2 current
  exit_code: 1
  output: |
    ln: failed to create symbolic link 'current': File exists
check:
  command: '[ "$(readlink current)" = v2 ]'
---
id: python-2-print
example: true
task: Use Python to write 2 to the power of 10 to power.txt.
environment:
  kind: shell
outcome: failed
steps:
- action: python3 -c 'print 2**10' > power.txt
  exit_code: 1
  output: |2
      File "<string>", line 1
        print 2**10
        ^^^^^^^^^^^
    SyntaxError: Missing parentheses in call to 'print'. Did you mean print(...)?
check:
  command: grep -qx 1024 power.txt
---
id: missing-import
example: true
task: Use Python to write the square root of 81 to root.txt.
environment:
  kind: shell
outcome: failed
steps:
- action: python3 -c 'print(math.sqrt(81))' > root.txt
  exit_code: 1
  output: |
    Traceback (most recent call last):
      File "<string>", line 1, in <module>
    NameError: name 'math' is not defined
check:
  command: grep -qxE '9(\.0)?' root.txt
