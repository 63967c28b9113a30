PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench lowest figures

demo: .venv/.core
	$(BIN)/decopt dec examples/doses.csv --noise bernoulli --gamma 10

test: .venv/.test
	$(BIN)/python -m pytest -q -n auto

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/sphinx-build -q -W -b html docs docs/_build

# The pages draw their own figures.
figures: .venv/.test
	DECOPT_FIGURES=1 $(BIN)/python -m pytest -q tests/test_docs.py

# The three jobs and the command line, with the lowest version of each declared dependency.
lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/python -m pip install -q -e . pytest $$($(PYTHON) .ci/lowest.py)
	.venv-lowest/bin/python -m pytest -q tests/test_docs.py tests/io/cli -k "README or tutorial or cli"

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ONLY)

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e .
	touch $@

# Each target installs only its own extra.
.venv/.test .venv/.lint .venv/.docs .venv/.bench: .venv/.%: .venv/.core
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
