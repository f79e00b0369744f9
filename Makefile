# Every target sets up what it needs inside .venv, and rebuilds only what changed.
PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
export PATH := $(BIN):$(PATH)
export DENO_NO_UPDATE_CHECK := 1

NATIVE_FILES = $(shell find benchmarks examples include src python tests -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')
JOBS ?= kmeans-cpu-*
NATIVE_JOBS ?= interface counts sums
CLANG ?= clang++
FUZZ_SECONDS ?= 300

.PHONY: run install test lint format sanitize fuzz fuzz-postgres superset test-package bench bench-native clean

run: install
	$(BIN)/orefold generate blobs --rows 1000000 --columns 6 -k 8 -o build/blobs.parquet
	$(BIN)/orefold kmeans build/blobs.parquet -k 8

install: $(VENV)/.build
	$(BIN)/pip install --quiet --no-build-isolation --editable . -Cbuild-dir=build/python -Ccmake.define.OREFOLD_TESTS=OFF

# The C++ tests share the package's build, so that nothing is compiled twice.
test: $(VENV)/.build $(VENV)/.test
	$(BIN)/pip install --quiet --no-build-isolation --editable . -Cbuild-dir=build/python -Ccmake.define.OREFOLD_TESTS=ON
	$(BIN)/ctest --test-dir build/python --output-on-failure --no-tests=error
	tests/installed build/python build/examples
	$(BIN)/pytest

lint: install $(VENV)/.lint
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/deno fmt --check
	$(BIN)/deno lint
	cp build/python/python/bindings/_core.pyi python/orefold/
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE_FILES)
	$(BIN)/cmake --preset tidy > /dev/null
	$(BIN)/python .ci/tidy.py build/tidy build/python

format: $(VENV)/.lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/deno fmt
	@$(BIN)/clang-format -i $(NATIVE_FILES)

sanitize: $(VENV)/.build
	for preset in asan tsan; do \
	  cmake --preset $$preset && cmake --build --preset $$preset && ctest --preset $$preset --parallel $$(nproc) || exit 1; \
	done

# libFuzzer adds what it finds to the first folder, and leaves an input that fails in build/fuzz.
FUZZ = mkdir -p build/fuzz/$1 && build/fuzz/tests/fuzz/fuzz_$1 build/fuzz/$1 $2 \
  -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=build/fuzz/

fuzz: $(VENV)/.build
	CXX=$(CLANG) $(BIN)/cmake --preset fuzz
	$(BIN)/cmake --build --preset fuzz
	$(call FUZZ,sql,tests/fuzz/queries)
	$(call FUZZ,archive,tests/python/fixtures/cube-v1)

fuzz-postgres: install $(VENV)/.fuzz
	mkdir -p build/fuzz/postgres
	$(BIN)/python tests/python/support/postgres_fuzzing.py build/fuzz/postgres \
	  -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=build/fuzz/

superset: $(BIN)/pip
	$(PYTHON) -m venv build/superset
	$(BIN)/pip --python build/superset install --quiet --group superset

test-package: $(VENV)/.build $(VENV)/.lint
	tests/packaged

bench: install $(VENV)/.bench
	$(BIN)/python -m benchmarks '$(JOBS)'

bench-native: $(VENV)/.build
	$(BIN)/cmake --preset release
	$(BIN)/cmake --build --preset release --target orefold_benchmarks orefold_twins
	build/release/benchmarks/native/orefold_benchmarks $(NATIVE_JOBS)

clean:
	rm -rf build dist $(VENV)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade 'pip>=25.1'

# One stamp for each dependency group in pyproject.toml.
$(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group $*
	touch $@
