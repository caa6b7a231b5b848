# `make run` and `make test` do all set-up. Everything is built in one profile, so they share a build.

export CARGO_TARGET_DIR ?= $(CURDIR)/target
PROGRAMS := $(CARGO_TARGET_DIR)/release
TOOLS := $(abspath $(CARGO_TARGET_DIR))/tools
CARGO_FLAGS := --locked --release --workspace

# RocksDB takes ten minutes to compile, and cargo would compile it again for clippy and for each
# change of features. So it is compiled once, and every other build links that library.
ROCKSDB_VERSION := $(shell sed -n '/^name = "librocksdb-sys"/{n;s/.*"\(.*\)"/\1/p}' Cargo.lock)
export ROCKSDB_LIB_DIR ?= $(CARGO_TARGET_DIR)/rocksdb-$(ROCKSDB_VERSION)
export ROCKSDB_STATIC := 1
ROCKSDB := $(ROCKSDB_LIB_DIR)/librocksdb.a

# The official clients, at the versions that tests/clients pins.
CLIENTS := tests/clients
VENV := $(CARGO_TARGET_DIR)/venv
PYTHON_PACKAGES := $(VENV)/requirements.txt
NODE_TOOLS := $(CURDIR)/$(CLIENTS)/node_modules/.bin
NODE_PACKAGES := $(CLIENTS)/node_modules/.package-lock.json

DATA_DIR ?= data
LISTEN ?= 127.0.0.1:8108
BENCH_FLAGS ?=
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/targets/*.rs)))

# A sanitizer would need a nightly toolchain.
FUZZ_DIR := $(abspath $(CARGO_TARGET_DIR))/fuzz
FUZZ_FLAGS := --fuzz-dir tests/fuzz --target-dir "$(FUZZ_DIR)" --sanitizer none --codegen-units 16
CARGO_FUZZ := $(TOOLS)/bin/cargo-fuzz

.PHONY: run build package rocksdb test test-clients lint lint-clients bench fuzz build-tools client-tools

run: build
	@docs/demo/run.sh "$(PROGRAMS)/shrike" "$(DATA_DIR)" "$(LISTEN)"

build: $(ROCKSDB) build-tools
	cargo build $(CARGO_FLAGS) --bin shrike

package: build
	@tuning/package.sh "$(PROGRAMS)/shrike" "$(CARGO_TARGET_DIR)/packages"

test: $(ROCKSDB) build-tools
	@.ci/promtool "$(TOOLS)"
	@.ci/seaweedfs "$(TOOLS)"
	PATH="$$PATH:$(TOOLS)" cargo test $(CARGO_FLAGS)
	@$(MAKE) --no-print-directory test-clients

# Tests the server as it was last built.
test-clients: export SHRIKE ?= $(abspath $(PROGRAMS))/shrike
test-clients: $(PYTHON_PACKAGES) $(NODE_PACKAGES)
	@[ -n "$$CHROMIUM" ] || .ci/install chromium
	"$(VENV)/bin/python" -B -m pytest $(CLIENTS)/python
	node --test --test-reporter spec $(CLIENTS)/*/*.test.js

lint: $(ROCKSDB) build-tools lint-clients
	@.ci/install shellcheck
	cargo fmt --all --check
	rustfmt --check --edition 2024 tests/fuzz/targets/*.rs
	cargo clippy $(CARGO_FLAGS) --all-targets -- --deny warnings
	shellcheck .ci/* docs/demo/*.sh bench/*.sh tuning/*.sh tuning/shrike-pin-irqs tuning/debian/*

lint-clients: $(PYTHON_PACKAGES) $(NODE_PACKAGES)
	"$(VENV)/bin/ruff" format --no-cache --check $(CLIENTS)/python
	"$(VENV)/bin/ruff" check --no-cache $(CLIENTS)/python
	cd $(CLIENTS) && node_modules/.bin/biome ci --error-on-warnings
	cd src/console && $(NODE_TOOLS)/biome ci --error-on-warnings && $(NODE_TOOLS)/tsc

bench: $(ROCKSDB) build-tools
	cargo build $(CARGO_FLAGS)
	bench/fetch-peers.sh "$(CARGO_TARGET_DIR)/bench/peers"
	"$(PROGRAMS)/shrike-bench" run --shrike "$(PROGRAMS)/shrike" --work-dir "$(CARGO_TARGET_DIR)/bench" \
		--peers "$(CARGO_TARGET_DIR)/bench/peers" $(BENCH_FLAGS)

# The server's lock file gives the fuzzer the same libraries. Each line of seeds becomes a file of the corpus.
fuzz: $(ROCKSDB) build-tools $(CARGO_FUZZ)
	cp Cargo.lock tests/fuzz/
	"$(CARGO_FUZZ)" build $(FUZZ_FLAGS)
	for target in $(FUZZ_TARGETS); do \
		corpus="$(FUZZ_DIR)/corpus/$$target" && mkdir -p "$$corpus" && \
		split -l 1 tests/fuzz/seeds/$$target.txt "$$corpus/seed-" && \
		"$(CARGO_FUZZ)" run $(FUZZ_FLAGS) $$target "$$corpus" -- \
			-max_total_time=$(FUZZ_SECONDS) -timeout=10 -rss_limit_mb=1024 || exit; \
	done

$(CARGO_FUZZ): | build-tools
	cargo install cargo-fuzz --version 0.13.2 --locked --debug --root "$(TOOLS)"

rocksdb: $(ROCKSDB)

build-tools:
	@.ci/install cargo g++ libclang curl

client-tools:
	@.ci/install python3-venv node npm

# Compared by content: a fresh clone's files are always newer than a kept target directory.
$(PYTHON_PACKAGES): client-tools
	@cmp -s $(CLIENTS)/requirements.txt "$@" && "$(VENV)/bin/python" -c '' || { \
		python3 -m venv --clear "$(VENV)" && \
		"$(VENV)/bin/pip" install --quiet --disable-pip-version-check -r $(CLIENTS)/requirements.txt && \
		cp $(CLIENTS)/requirements.txt "$@"; }

$(NODE_PACKAGES): $(CLIENTS)/package-lock.json | client-tools
	cd $(CLIENTS) && npm ci --no-audit --no-fund --loglevel error

$(ROCKSDB): | build-tools
	@echo "Compiling RocksDB. This happens once, and takes about ten minutes on two cores."
	env -u ROCKSDB_LIB_DIR CARGO_TARGET_DIR="$(@D)/build" cargo build --locked --release --package librocksdb-sys
	mv "$(@D)"/build/release/build/librocksdb-sys-*/out/librocksdb.a "$@"
	rm -r "$(@D)/build"
