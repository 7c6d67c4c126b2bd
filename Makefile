# Each target but gpu sets up its own virtual environment in .venv. Choose the interpreter with `make PYTHON=python3.12 ...`.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check bench gpu

demo: .venv/installed
	$(BIN)/nnseg demo -o demo

test: check
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile

check: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For a part, as in: make bench BENCH='evaluate --sizes small large'
bench: .venv/installed-for-bench
	$(BIN)/python -m benchmarks $(BENCH)

# A GPU machine often has no network, so this installs nothing. It uses .venv if there is one, and else PYTHON.
gpu:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu $(GPU)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# PyRadiomics, an oracle, builds only without isolation, with a C compiler, on Python 3.11. Elsewhere its tests skip.
.venv/installed-for-tests: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test]' setuptools wheel
	$(BIN)/python -m pip install --quiet --no-build-isolation 'pyradiomics==3.0.1; python_version < "3.12"'
	touch $@ .venv/installed

.venv/installed-for-bench: .venv/installed-for-tests
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	touch $@
