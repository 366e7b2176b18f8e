PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A strict editable install links file by file, so a new file in any of these folders calls for a new one.
FOLDERS := $(shell find vertices exchange model planner -type d -not -name __pycache__)
# Without --no-compile, pip would compile thousands of PyTorch's files that are never imported.
INSTALL := $(BIN)/pip install --quiet --no-compile --config-settings editable_mode=strict --editable
LOWEST := $(VENV)/lowest
LOWEST_TESTS := tests/model tests/planner/test_rules.py \
	$(addprefix tests/workloads/test_,lists.py onnx_rules.py sweep.py::test_table_plot_and_report)
RIVALS := ring halving_doubling all_pairs

.PHONY: demo test lint lowest bench clean

demo: $(VENV)/.installed
	$(BIN)/python examples/poplibs_benchmarks.py

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto --dist worksteal

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy --strict

# The demo, the CP-SAT tests and the readers, on the lowest versions that pyproject.toml allows.
lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet --no-compile $$($(PYTHON) .ci/floors.py) hypothesis openpyxl pytest .
	$(LOWEST)/bin/python examples/poplibs_benchmarks.py
	$(LOWEST)/bin/pytest -q $(LOWEST_TESTS)

bench: $(VENV)/.installed-dev
	mkdir -p benchmarks/out
	$(BIN)/tilereduce bench --planner popops $(foreach rival,$(RIVALS),--planner examples/rivals/textbook.py:$(rival)) \
		--json --csv benchmarks/out/suite.csv --report benchmarks/out/suite.html > benchmarks/out/suite.json
	$(BIN)/python benchmarks/figures.py scores speed
	$(BIN)/python benchmarks/figures.py strategies --every 3 --vary-every 3

clean:
	rm -rf $(VENV) build benchmarks/out

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml $(FOLDERS) | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml $(FOLDERS) | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/.installed
