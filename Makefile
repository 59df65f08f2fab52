BIN := .venv/bin

.PHONY: demo bench reproduce test test-rest test-all lint setup extras tex

demo: setup
	$(BIN)/spanmend demo

bench: extras
	scripts/with_docker.sh $(BIN)/python benchmarks/speed/bench.py $(ONLY)

reproduce: setup
	$(BIN)/python benchmarks/controlled/reproduce.py

test: setup
	$(BIN)/pytest -n 3 -m "not (tau2 or slow or docker)"

test-rest: extras
	scripts/with_docker.sh $(BIN)/pytest -n 2 -m "tau2 or slow or docker"

test-all: test test-rest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p spanmend
	$(BIN)/lint-imports

setup:
	@sh scripts/setup.sh

extras:
	@sh scripts/setup.sh --all-extras

tex:
	@sh scripts/tex.sh
