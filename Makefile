PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/bin

.PHONY: demo test test-system lint bench bench-scale fuzz

demo: .venv/with-core
	$(BIN)/vecpipe inspect examples/data/train.libsvm
	$(BIN)/vecpipe convert examples/data/train.libsvm demo-output/by-key --overwrite
	$(BIN)/vecpipe grid examples/data/grid demo-output/grid.parquet --years 1980:2015 --overwrite
	$(BIN)/vecpipe inspect demo-output/grid.parquet

test: .venv/with-test
	$(BIN)/python -m pytest --numprocesses auto --no-servers $(PYTEST_FLAGS)

# Against real servers. `.ci/install` fetches them; the tests of one that is missing are skipped.
test-system: .venv/with-test .venv/with-spark .venv/with-azure
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile tests/system

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

fuzz: .venv/with-test
	$(BIN)/python -m tests.fuzz_text 500000 1
	$(BIN)/python -m tests.fuzz_grid 3000000 1
	$(BIN)/python -m tests.fuzz_parquet 500000 1

bench: .venv/with-bench
	$(BIN)/python -m benchmarks text keyed steps grids rasters resources cluster

bench-scale: .venv/with-bench
	$(BIN)/python -m benchmarks scale

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter-out core,$*),[$*])"
	@touch $@
