# scripts/record_examples.py recorded the exit codes and outputs by running the steps.
id: example-broken-build
example: true
task: Add the pricing page to the site, and make sure that `make` builds all of it.
environment:
  kind: shell
  setup:
  - |
    mkdir pages
    echo '<header>Acme</header>' > header.html
    echo '<p>Welcome.</p>' > pages/index.html
    echo '<p>We make anvils.</p>' > pages/about.html
    printf 'PAGES = index about\n\nall: $(PAGES:%%=site/%%.html)\n\n' > Makefile
    printf 'site/%%.html: pages/%%.html header.html\n\t@mkdir -p site\n\tcat header.html $< > $@\n' >> Makefile
outcome: failed
steps:
- action: ls pages && cat Makefile
  exit_code: 0
  output: "about.html\nindex.html\nPAGES = index about\n\nall: $(PAGES:%=site/%.html)\n\nsite/%.html: pages/%.html header.html\n\t@mkdir -p site\n\tcat header.html $< > $@\n"
- action: echo '<p>Anvils from $10.</p>' > pages/pricing.html
  exit_code: 0
  output: ''
- action: sed -i 's/^PAGES = .*/& prices/' Makefile
  exit_code: 0
  output: ''
- action: make
  exit_code: 2
  output: |
    cat header.html pages/index.html > site/index.html
    cat header.html pages/about.html > site/about.html
    make: *** No rule to make target 'site/prices.html', needed by 'all'.  Stop.
- action: ls site
  exit_code: 0
  output: |
    about.html
    index.html
check:
  command: rm -rf site && make && grep -q Acme site/pricing.html && test -f site/about.html
reference:
- sed -i 's/^PAGES = .*/& pricing/' Makefile
