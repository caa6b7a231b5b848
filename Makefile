# `make run` and `make test` do all set-up. Everything is built in one profile, so they share a build.

export CARGO_TARGET_DIR ?= $(CURDIR)/target
PROGRAMS := $(CARGO_TARGET_DIR)/release
CARGO_FLAGS := --locked --release --workspace

# RocksDB takes ten minutes to compile, and cargo would compile it again for clippy and for each
# change of features. So it is compiled once, and every other build links that library.
ROCKSDB_VERSION := $(shell sed -n '/^name = "librocksdb-sys"/{n;s/.*"\(.*\)"/\1/p}' Cargo.lock)
export ROCKSDB_LIB_DIR ?= $(CARGO_TARGET_DIR)/rocksdb-$(ROCKSDB_VERSION)
export ROCKSDB_STATIC := 1
ROCKSDB := $(ROCKSDB_LIB_DIR)/librocksdb.a

DATA_DIR ?= data
LISTEN ?= 127.0.0.1:8108
BENCH_FLAGS ?=

.PHONY: run build test lint bench build-tools

run: build
	@docs/demo/run.sh "$(PROGRAMS)/shrike" "$(DATA_DIR)" "$(LISTEN)"

build: $(ROCKSDB) build-tools
	cargo build $(CARGO_FLAGS) --bin shrike

test: $(ROCKSDB) build-tools
	cargo test $(CARGO_FLAGS)

lint: $(ROCKSDB) build-tools
	@.ci/install shellcheck
	cargo fmt --all --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- --deny warnings
	shellcheck .ci/* docs/demo/*.sh bench/*.sh tuning/*.sh

bench: $(ROCKSDB) build-tools
	cargo build $(CARGO_FLAGS)
	bench/fetch-peers.sh "$(CARGO_TARGET_DIR)/bench/peers"
	"$(PROGRAMS)/shrike-bench" run --shrike "$(PROGRAMS)/shrike" --work-dir "$(CARGO_TARGET_DIR)/bench" \
		--peers "$(CARGO_TARGET_DIR)/bench/peers" $(BENCH_FLAGS)

build-tools:
	@.ci/install cargo g++ libclang curl

$(ROCKSDB): | build-tools
	@echo "Compiling RocksDB. This happens once, and takes about ten minutes on two cores."
	env -u ROCKSDB_LIB_DIR CARGO_TARGET_DIR="$(@D)/build" cargo build --locked --release --package librocksdb-sys
	mv "$(@D)"/build/release/build/librocksdb-sys-*/out/librocksdb.a "$@"
	rm -r "$(@D)/build"
