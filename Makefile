# Each target sets up what it needs inside the checkout. It takes Rust, Python 3.11 or later, and make.

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(BIN)/python

.PHONY: run test test-cuda-emulated test-gpu test-frameworks test-oldest test-huge lint bench build wheel

run: .venv/examples.ready build
	$(BIN)/python examples/digits.py

# A level that the machine lacks falls back to the next.
test: .venv/test.ready build
	for level in avx512 avx2 baseline; do TERCET_SIMD=$$level cargo test --locked --quiet --all-features --tests || exit; done
	cargo test --locked --quiet --all-features --doc
	$(BIN)/pytest --quiet --numprocesses 2

# Results of more than 2^31 entries, which take 9 GiB.
test-huge: .venv/test.ready build
	TERCET_TEST_HUGE=1 $(BIN)/pytest --quiet tests/test_big_jobs.py

test-cuda-emulated: .venv/test-cuda-emulated.ready build
	$(MAKE) --no-print-directory --directory tests/gpu/emulation --jobs 2 --output-sync BIN=$(BIN)

# Runs in $(PYTHON)'s own packages: PyTorch for CUDA, and perhaps CuPy and ml-dtypes.
test-gpu: $(if $(WHEEL),,wheel)
	$(PYTHON) tests/gpu/bring_up --wheel $(or $(WHEEL),dist/*.whl) $(addprefix --minutes=,$(MINUTES))

# Each name is a dependency group, with an environment of its own. `make test-in-paddle` runs one.
NEWEST := torch jax tensorflow paddle mindspore
OLDEST := oldest-numpy oldest-torch oldest-compiler oldest-tensorflow oldest-paddle oldest-mindspore
in_each = $(MAKE) --no-print-directory --jobs 2 --output-sync --assume-old wheel $(addprefix test-in-,$(1))

test-frameworks: wheel
	$(call in_each,$(NEWEST) oldest-numpy)

test-oldest: wheel
	$(call in_each,$(OLDEST))

tests_of = $(patsubst %,tests/frameworks/test_%.py,$(1))
test-in-torch: TESTS = $(call tests_of,torch torch_compat keras)
test-in-jax: TESTS = $(call tests_of,jax keras)
test-in-tensorflow test-in-oldest-tensorflow: TESTS = $(call tests_of,tensorflow keras)
test-in-paddle test-in-oldest-paddle: TESTS = $(call tests_of,paddle)
test-in-mindspore test-in-oldest-mindspore: TESTS = $(call tests_of,mindspore)
test-in-oldest-torch test-in-oldest-compiler: TESTS = $(call tests_of,torch torch_compat)
test-in-oldest-numpy: TESTS = $(call tests_of,jax) $(patsubst %,tests/test_%.py,cdist index input logits \
	multinomial neighbours trapezoid dask dask_distances dask_integration dask_sampling)

# The frameworks' own warnings are not ours to mend.
test-in-%: wheel .venv/%/pyvenv.cfg
	$(BIN)/uv pip install --quiet --python .venv/$* --no-deps --reinstall dist/*.whl
	KERAS_BACKEND=$(*:oldest-%=%) .venv/$*/bin/pytest --quiet -W default --disable-warnings $(TESTS)

lint: .venv/lint.ready
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	cargo clippy --locked --package tercet -- --deny warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

.PHONY: test-wheel test-packages test-arm test-memory

test-wheel: wheel
	tests/packages/install.sh dist/*.whl

test-packages: test-wheel
	$(BIN)/maturin sdist --out dist
	tests/packages/install.sh dist/*.tar.gz
	tests/packages/install.sh git+file://$(CURDIR)
	tests/packages/depend.sh

# Takes micromamba, and Debian's qemu-user and gcc-aarch64-linux-gnu. The compiler is the oldest supported,
# and the CPU has the dot product.
test-arm: export TERCET_TEST_ROUNDS ?= 0.25
test-arm: build/arm/bin/cargo
	PATH=$(CURDIR)/build/arm/bin:$$PATH CARGO_TARGET_DIR=build/arm/target \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu" \
	cargo test --locked --features files --tests --target aarch64-unknown-linux-gnu

build/arm/bin/cargo:
	micromamba create --yes --quiet --prefix build/arm --channel conda-forge rust=1.94 rust-std-aarch64-unknown-linux-gnu

# Finds reads and writes out of bounds, and any use of a result that was never written. Valgrind has no AVX-512,
# and the unit tests would fail on its flush-to-zero flags and signs of zero. It also reports optimised code that
# compares the payload of a `None` and drops the answer; `--track-origins=yes` traces that to the stack.
test-memory: export TERCET_TEST_ROUNDS ?= 0.1
test-memory:
	cargo test --locked --features files --test suite --config "target.'cfg(all())'.runner = 'valgrind --quiet --error-exitcode=1 --fair-sched=yes'"

bench: .venv/bench.ready build
	mkdir -p build
	$(BIN)/python benchmarks/races.py --save build/races.md $(ONLY)
	$(BIN)/python benchmarks/chart.py build/races.md build/races.svg
	$(BIN)/python benchmarks/awkward.py $(ONLY)
	$(if $(ONLY),,cargo bench --locked --bench kernels)

build: .venv/build.ready
	$(BIN)/maturin develop --locked --release

wheel: .venv/build.ready
	rm -rf dist
	$(BIN)/maturin build --locked --release --out dist

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

# The frameworks' requirements conflict, so each group has an environment of its own.
.venv/%/pyvenv.cfg: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/$*
	$(BIN)/uv pip install --quiet --python .venv/$* --group test-$*

.venv/%.ready: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/uv pip install --quiet --group $*
	touch $@

.DELETE_ON_ERROR:
.SECONDARY: $(patsubst %,.venv/%/pyvenv.cfg,$(NEWEST) $(OLDEST))
