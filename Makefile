# Every target sets up what it needs in .venv. It takes only Python 3.11+ and make.
PYTHON ?= python3
BIN := .venv/bin
DEMO := runs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: demo test test-all test-least lint bytecode

demo: .venv/.base
	$(BIN)/ast-sampling run crosswalk-medium --budget 100k --out $(DEMO)
	$(BIN)/ast-sampling explain $(DEMO) --budget 50k
	$(BIN)/ast-sampling report $(DEMO)

test: .venv/.test bytecode
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow" --ignore tests/extras

test-all: .venv/.all bytecode
	$(BIN)/pytest -q -n 2 --dist worksteal

# The oldest versions that pyproject.toml allows: of the base install, and then with every extra.
LEAST := .venv/least
LEAST_INSTALL := $(BIN)/uv pip install --quiet --python $(LEAST)/bin/python
test-least: .venv/.test bytecode
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LEAST)
	$(LEAST_INSTALL) pytest hypothesis xmlschema
	$(LEAST_INSTALL) --resolution lowest-direct --editable .
	$(LEAST)/bin/python -m pytest -q tests/least_versions.py -k base
	$(LEAST_INSTALL) --resolution lowest-direct --editable ".[all]"
	$(LEAST)/bin/python -m pytest -q tests/least_versions.py -k extras

# The tests start hundreds of processes, which under PYTHONDONTWRITEBYTECODE would each compile it all.
bytecode: | $(BIN)/python
	@$(BIN)/python -m compileall -q ast_sampling simulators rewards

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name it: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.base: EXTRAS :=
.venv/.test: EXTRAS := [tf,dev]
.venv/.all: EXTRAS := [all,dev]
.venv/.base .venv/.test .venv/.all: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(EXTRAS)"
	@touch $@

include garage.mk
