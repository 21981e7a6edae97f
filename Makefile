PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint bench bench-scale fuzz

demo: .venv/with-core
	$(BIN)/vecpipe inspect examples/data/train.libsvm
	$(BIN)/vecpipe convert examples/data/train.libsvm demo-output/by-key --overwrite
	$(BIN)/vecpipe grid examples/data/grid demo-output/grid.parquet --years 1980:2015 --overwrite
	$(BIN)/vecpipe inspect demo-output/grid.parquet

# Spark is a large download, so it is installed only where there is a Java to run it.
test: .venv/with-test $(if $(shell java -version 2>&1 | grep version),.venv/with-spark)
	$(BIN)/python -m pytest

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

fuzz: .venv/with-test
	$(BIN)/python -m tests.fuzz_text 500000 1
	$(BIN)/python -m tests.fuzz_grid 3000000 1

bench: .venv/with-bench
	$(BIN)/python -m benchmarks text keyed grids resources

bench-scale: .venv/with-bench
	$(BIN)/python -m benchmarks scale

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter-out core,$*),[$*])"
	@touch $@
