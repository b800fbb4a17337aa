# Every target installs what it needs first (scripts/setup).

export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)
TARGET := $(or $(CARGO_TARGET_DIR),target)
# Through env, since make itself would look for cargo on the path that it started with.
CARGO := env cargo
SCRIPTS = $(shell find . -name target -prune -o -name '*.sh' -print) $(wildcard scripts/*) .ci/run

.PHONY: build setup demo test drivers survey reads cycles lint bench

build: setup
	$(CARGO) build --release --locked

setup:
	@scripts/setup

demo: build
	@scripts/demo $(TARGET)/release/ringfence

test: setup
	$(CARGO) test --workspace --locked --no-fail-fast

drivers: build
	scripts/drivers $(TARGET)/release/ringfence >$(TARGET)/drivers.md
	mv $(TARGET)/drivers.md docs/drivers.md

survey: build
	scripts/survey $(TARGET)/release/ringfence >$(TARGET)/survey.tsv

reads: setup
	$(CARGO) test --release --locked -p ringfence --test reads -- --include-ignored

cycles: build
	$(TARGET)/release/ringfence run virtio_blk --timeout 1800 -- tests/drivers/cycles.sh virtio_blk 1000

lint: setup
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	shellcheck $(SCRIPTS)
	$(CARGO) build --locked
	scripts/lint-kernel $(TARGET)/debug/ringfence

bench: build
	$(TARGET)/release/ringfence bench
