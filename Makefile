BIN := .venv/bin
# The tests start hundreds of Pythons, and each would compile spanmend anew.
unexport PYTHONDONTWRITEBYTECODE
HEAVY := slow or docker or browser or tau2 or alfworld or appworld or toolsandbox or dask or train

.PHONY: demo bench reproduce test test-rest test-all lint setup extras tau2 alfworld dask mcp train
.PHONY: docs reference tex browser docker skopeo

demo: setup
	@$(BIN)/spanmend demo
	@echo "In this clone, the program is $(BIN)/spanmend."

bench: tau2
	scripts/with_docker.sh $(BIN)/python benchmarks/speed/bench.py $(ONLY)

reproduce: setup
	$(BIN)/python benchmarks/controlled/reproduce.py

test: setup
	$(BIN)/pytest -n 3 -m "not ($(HEAVY))"

test-rest: extras browser skopeo
	@sh scripts/appworld.sh
	@sh scripts/frameworks.sh
	scripts/with_docker.sh $(BIN)/pytest -n 3 -m "$(HEAVY)"

test-all: test test-rest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p spanmend
	$(BIN)/lint-imports

docs:
	@sh scripts/setup.sh --group docs
	$(BIN)/zensical build --clean --strict

reference: setup
	$(BIN)/python scripts/write_reference.py
	$(BIN)/python scripts/write_schemas.py

setup:
	@sh scripts/setup.sh

extras: tau2 alfworld dask train

tau2 alfworld dask mcp:
	@sh scripts/setup.sh --extra $@

train:
	@sh scripts/train.sh

tex:
	@sh scripts/tex.sh

docker:
	@sh scripts/docker.sh

browser:
	@. scripts/apt.sh; command -v chromium >/dev/null || install_from_apt chromium

skopeo:
	@. scripts/apt.sh; command -v skopeo >/dev/null || install_from_apt skopeo
