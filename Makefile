PYTHON ?= python3
BIN := .venv/bin
LOWEST := $(CURDIR)/.venv-lowest
CORE := $(addprefix tests/,core store noise checking numerics/test_games.py classes/test_finite.py \
	classes/test_adapter.py coefficients/test_offset.py coefficients/test_scoring.py coefficients/test_curve.py)

.PHONY: demo test quick kernels lint docs bench lowest figures

demo: .venv/.core
	$(BIN)/decopt dec examples/doses.csv --noise bernoulli --gamma 10

test: .venv/.test
	$(BIN)/python -m pytest -q -n auto --dist worksteal

# The core without its slow tests. The kernels run as plain Python, so nothing is compiled.
quick: .venv/.test
	$(BIN)/python -m pytest -q --interpreted -m "not slow" $(CORE)

# Compiles each kernel once. From an empty cache, every worker of `make test` would compile it.
kernels: .venv/.test
	$(BIN)/python -m pytest -q tests/numerics/test_kernels.py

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

# The wheel, with the lowest version of each declared dependency. It does the main job with no
# extras, and then the three jobs and the command line. The tests must import it and not the
# clone, so the clone is kept off the path.
lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install -q . $$($(PYTHON) .ci/lowest.py)
	$(LOWEST)/bin/decopt dec examples/doses.csv --noise bernoulli --gamma 10
	$(LOWEST)/bin/python -m pip install -q pytest $$($(PYTHON) .ci/lowest.py excel gym plot)
	$(LOWEST)/bin/pytest -q -o pythonpath= tests/test_docs.py tests/io/cli -k "README or tutorial or cli"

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
