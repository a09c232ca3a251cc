PYTHON ?= python3
BIN := .venv/bin
# Programs that scripts/ had to install for the tests.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test lint interop bench lock clean

demo: .venv/.runtime
	$(BIN)/icewake demo

test: .venv/.dev
	scripts/ensure-redis
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

interop: .venv/.dev
	scripts/ensure-redis
	scripts/ensure-spark
	scripts/ensure-peers
	$(BIN)/pytest tests/interop/spark tests/interop/peers $(ARGS)

bench: .venv/.runtime
	$(BIN)/python -m benchmarks.copy_on_write
	$(BIN)/python -m benchmarks.many_commits

# Needs uv.
lock:
	uv pip compile --quiet --universal --generate-hashes --no-header --no-annotate --python-version 3.11 \
		pyproject.toml -o requirements.lock
	uv pip compile --quiet --universal --generate-hashes --no-header --no-annotate --python-version 3.11 \
		pyproject.toml --all-extras --group dev -c requirements.lock -o requirements-dev.lock

clean:
	rm -rf .venv .tools dist

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Icewake needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet --require-hashes -r requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

.venv/.dev: .venv/.runtime requirements-dev.lock
	$(BIN)/pip install --quiet --require-hashes -r requirements-dev.lock
	touch $@
