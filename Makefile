# Every target sets up what it needs in $(VENV). All that must exist is Python 3.11+ and a C compiler.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CYTHON_SOURCES := $(shell find src_cython -name '*.pyx' -o -name '*.pxi')
# These variables can pin OpenBLAS to an old kernel, which would flatter us beside the peers.
FAIR := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE

.PHONY: build demo test test-oldest lint bench bench-compare chart clean

build: $(VENV)/.built

$(VENV)/.built: pyproject.toml setup.py $(CYTHON_SOURCES) $(wildcard src_cython/*/*.h)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.extra-%: pyproject.toml | build
	$(BIN)/python -c "import tomllib; \
		print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(BIN)/python -m pip install --quiet --requirement $@.txt
	touch $@

demo: build
	$(FAIR) $(BIN)/python docs/examples/demo.py 1000000

test: build $(VENV)/.extra-test
	$(BIN)/python -m pytest -q

# The lowest release of each dependency that pyproject.toml allows, on the kernels built above.
test-oldest: build
	$(PYTHON) -m venv $(VENV)-oldest
	$(BIN)/python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
		print(*(pin.replace('>=', '==') for pin in project['dependencies']), \
		*project['optional-dependencies']['test'], sep='\n')" > $(VENV)-oldest/pins.txt
	$(VENV)-oldest/bin/python -m pip install --quiet --requirement $(VENV)-oldest/pins.txt
	$(VENV)-oldest/bin/python -m pytest -q -k "not other_instruction_set"

lint: build $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CYTHON_SOURCES)
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: build $(VENV)/.extra-bench
	$(BIN)/asv machine --yes
	$(FAIR) $(BIN)/asv run --python=same --set-commit-hash=$$(git rev-parse HEAD) --show-stderr $(ASV)

BASE ?= HEAD~1
bench-compare: build $(VENV)/.extra-bench
	$(BIN)/asv machine --yes
	$(FAIR) $(BIN)/asv continuous --factor=1.2 --interleave-rounds $(ASV) $(BASE) HEAD

chart: build $(VENV)/.extra-bench
	$(FAIR) $(BIN)/python -m benchmarks.peers

clean:
	rm -rf $(VENV) $(VENV)-oldest build dist *.egg-info fastlinreg/_kernels/*.so
