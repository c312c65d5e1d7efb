# Every target sets up what it needs in $(VENV). All that must exist is Python 3.14+ and a C compiler.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CYTHON_SOURCES := $(shell find src_cython -name '*.pyx' -o -name '*.pxi')
HEADERS := $(shell find src_cython fastlinreg -name '*.h' -o -name '*.pxd')
# These variables can pin OpenBLAS to an old kernel, which would flatter us beside the peers.
FAIR := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE

.PHONY: build quick demo test lint docs sanitize release-check bench bench-compare chart accuracy clean

build: $(VENV)/.built

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: pyproject.toml setup.py $(CYTHON_SOURCES) $(HEADERS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# Only the instruction set that runs here. The others are removed, so that a stale one cannot be tested.
quick: | $(BIN)/python
	test -e $(VENV)/.built || $(MAKE) build
	set=$$($(BIN)/python -c "from fastlinreg._kernels.cpu import instruction_sets as f; print(f()[0])") && \
		FASTLINREG_BUILD_ISA=$$set $(BIN)/python -m pip install --quiet --no-deps --editable . && \
		find fastlinreg/_kernels -name '*.so' ! -name "$$set.*" ! -name 'cpu.*' -delete
	touch -t 197001020000 $(VENV)/.built

# The dependencies are listed too, or pip might upgrade NumPy past what numba allows.
$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
		print(*project['dependencies'], *project['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(BIN)/python -m pip install --quiet --requirement $@.txt
	touch $@

demo: build
	$(FAIR) $(BIN)/python docs/examples/demo.py 1000000

test: build $(VENV)/.extra-test
	$(BIN)/python -m pytest -q

lint: build $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CYTHON_SOURCES)
	$(BIN)/python tools/check_includes.py
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: build $(VENV)/.extra-docs
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet docs build/site

# Works on a copy of the checkout. Python is not instrumented, so the runtime is preloaded and leaks go unreported.
# The C++ library must be there when that runtime starts, or an exception thrown in SciPy or numba aborts.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZED := LD_PRELOAD="$$(gcc -print-file-name=libasan.so) libstdc++.so.6" PYTHONMALLOC=malloc \
	ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 .venv/bin/python
sanitize:
	rm -rf build/sanitize && mkdir -p build/sanitize
	git ls-files --cached --others --exclude-standard | xargs cp --parents --target-directory=build/sanitize
	CC=gcc FASTLINREG_CFLAGS="$(SANITIZERS) -O1 -g1" LDFLAGS="$(SANITIZERS)" \
		$(MAKE) -C build/sanitize VENV=.venv build .venv/.extra-test
	set -e; cd build/sanitize; \
	sets=$$($(SANITIZED) -c "from fastlinreg._kernels import AVAILABLE; print(*AVAILABLE)"); \
	for set in $$sets; do \
		FASTLINREG_ISA=$$set $(SANITIZED) -m pytest -q --capture=sys $(wildcard tests/core tests/many tests/embedding tests/frames tests/statistics); \
	done

PYTHONS ?= $(PYTHON)
release-check: $(VENV)/.extra-release
	$(BIN)/python tools/release_check.py $(PYTHONS)

bench: build $(VENV)/.extra-bench
	$(BIN)/asv machine --yes
	$(FAIR) $(BIN)/asv run --python=same --set-commit-hash=$$(git rev-parse HEAD) --show-stderr $(ASV)

BASE ?= HEAD~1
bench-compare: build $(VENV)/.extra-bench
	$(BIN)/asv machine --yes
	$(FAIR) $(BIN)/asv continuous --factor=1.2 --interleave-rounds $(ASV) $(BASE) HEAD

accuracy: build $(VENV)/.extra-bench
	$(FAIR) $(BIN)/python -m benchmarks.accuracy

chart: build $(VENV)/.extra-bench
	$(FAIR) $(BIN)/python -m benchmarks.peers

clean:
	rm -rf $(VENV) build dist *.egg-info fastlinreg/_kernels/*.so
