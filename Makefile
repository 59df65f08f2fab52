BIN := .venv/bin

.PHONY: demo test test-all lint setup extras

demo: setup
	$(BIN)/spanmend demo

test: setup
	$(BIN)/pytest -n 3 -m "not tau2 and not slow"

test-all: extras
	$(BIN)/pytest -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p spanmend
	$(BIN)/lint-imports

setup:
	@sh scripts/setup.sh

extras:
	@sh scripts/setup.sh --all-extras
