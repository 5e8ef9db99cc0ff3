.PHONY: test test-rust test-python test-node test-live test-packages test-full test-corpus \
	lint lint-quick lint-rust publishable types merge-keys picture bindings bench bench-live bench-many-nodes compare compare-bindings scale growth scale-capture fuzz

# The tests and the bindings are built together, because cargo then builds each dependency only once.
WORKSPACE = --workspace --exclude kuberefit-benches --all-features --locked
TEST = cargo test $(WORKSPACE)
FUZZ = --manifest-path core/fuzz/Cargo.toml
FUZZ_SECONDS = 300
BUILT := $(abspath $(or $(CARGO_TARGET_DIR),target))
VENV = $(BUILT)/venv
NPM = node_modules/.package-lock.json
# The profile in which the bindings are built.
PROFILE = dev
LIBRARIES = $(BUILT)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
LIBRARY_SUFFIX = $(if $(filter Darwin,$(shell uname)),dylib,so)
export PYO3_BUILD_EXTENSION_MODULE = 1
export KUBEREFIT_EXAMPLES = $(BUILT)/debug/examples
export PATH := $(BUILT)/debug:$(VENV)/bin:$(CURDIR)/node_modules/.bin:$(PATH)

# Needs Rust, Python and Node.
test: test-python test-node
	$(TEST)

# Needs only Rust.
test-rust:
	$(TEST) --exclude kuberefit-python --exclude kuberefit-node

test-python: bindings
	$(VENV)/bin/pytest

test-node: bindings
	node --test bindings-node/test/*.test.mjs

$(VENV)/.ready: bindings-python/requirements-dev.txt
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(NPM): package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund

# Builds both in place, and the examples that their tests compare them with.
bindings: $(VENV)/.ready $(NPM)
	cargo build $(WORKSPACE) --lib --bins --examples --tests --profile $(PROFILE) --quiet
	install $(LIBRARIES)/libkuberefit_python.$(LIBRARY_SUFFIX) bindings-python/kuberefit/_native.abi3.so
	install $(LIBRARIES)/libkuberefit_node.$(LIBRARY_SUFFIX) bindings-node/kuberefit.node
	tsc --project bindings-node
	echo $(CURDIR)/bindings-python >$$(echo $(VENV)/lib/*/site-packages)/kuberefit.pth

# Installs, starts, tests and stops the lab. Needs Go. Without root, it says which tests it skips.
test-live: bindings
	runner/lab/test $(TEST)

# Installs a wheel and an npm tarball outside the checkout, and plans the sample with each.
test-packages: bindings
	.ci/packages wheel tarball

# Also installs the last commit by git in all three languages, runs every version and network of the lab, and kills a
# plan at every point. It takes hours. LAB_CALICO adds the real Calico.
test-full: test-packages
	.ci/packages pip-git npm-git cargo-git cargo-install
	WHOLE_MATRIX=1 runner/lab/test $(TEST)

# Needs ../shared/data.
test-corpus:
	$(TEST) --test it -- --ignored corpus::

PYTHON_TYPES = $(VENV)/bin/python bindings-python/generate.py \
	| ruff check --quiet --fix-only --stdin-filename bindings-python/kuberefit/types.py \
	| ruff format --stdin-filename bindings-python/kuberefit/types.py
NODE_TYPES = node bindings-node/generate.mjs | biome format --stdin-file-path types.ts

# After a change to a public type.
types: $(VENV)/.ready $(NPM)
	$(TEST) --lib schema:: | awk '/^Stale: / { to = "core/schema/" $$2; next } to { print >to } /^}$$/ { to = "" }'
	$(TEST) --lib schema::
	$(PYTHON_TYPES) >bindings-python/kuberefit/types.py
	$(NODE_TYPES) >bindings-node/ts/types.ts

# After the lab has moved to a newer Kubernetes.
merge-keys:
	runner/lab/lab up api
	runner/lab/lab kubectl get --raw /openapi/v2 | python3 core/merge_keys.py >core/src/manifest/patch/built_in_kinds.json
	runner/lab/lab down api

# Records the README's picture from a real run. Needs root.
picture: bindings
	runner/lab/lab up cluster
	runner/lab/lab kubectl apply -f $(CURDIR)/runner/lab/web.yaml
	runner/lab/lab kubectl rollout status deployment/web
	trap 'runner/lab/lab down' EXIT; runner/lab/lab run python -B runner/lab/record.py docs/apply.svg

lint: lint-quick lint-rust

lint-rust:
	cargo clippy --workspace --all-targets --all-features --locked -- --deny warnings
	cargo clippy $(FUZZ) -- --deny warnings
	RUSTDOCFLAGS='--deny warnings' cargo doc --package kuberefit --package kuberefit-runner --all-features --no-deps --locked

lint-quick: $(VENV)/.ready $(NPM)
	cargo fmt --all --check
	cargo fmt $(FUZZ) --check
	ruff check && ruff format --check && mypy
	biome check --error-on-warnings && tsc --project bindings-node && tsc --project examples/node
	$(PYTHON_TYPES) | diff bindings-python/kuberefit/types.py -
	$(NODE_TYPES) | diff bindings-node/ts/types.ts -

# Needs cargo-deny. `cargo deny check` also fetches the advisories, and so needs the internet.
publishable:
	cargo deny check bans licenses sources
	cargo package --package kuberefit --package kuberefit-runner --locked --allow-dirty

bench:
	cargo bench --bench patch

# Needs root, and a machine that does nothing else. CASES chooses among pods, services, rename and batches.
bench-live: bindings
	python -B -u benches/live/main.py $(CASES)

# Needs no root once the lab is installed. NODES lists the sizes to try, as in NODES="100 400".
bench-many-nodes: bindings
	python -B -u benches/live/many_nodes.py $(NODES)

# Needs Mike Farah's yq, on PATH or in YQ. MANIFEST names a Calico manifest to use in place of the made-up one.
compare:
	cargo build --release --example patch --bins
	cargo run --release --quiet --bin compare -- $(MANIFEST)

compare-bindings: PROFILE = release
compare-bindings: bindings
	cargo run --release --quiet --bin compare-bindings -- $(MANIFEST)

# Needs jq, 3 GB of disk and 12 GB of memory, most of it for jq.
scale:
	cargo build --release --example plan --bin scale
	$(BUILT)/release/scale

growth:
	cargo build --release --example plan --bin growth
	$(BUILT)/release/growth

scale-capture:
	cargo build --release --example capture --bin scale-capture
	runner/lab/lab down api && runner/lab/lab up api
	trap 'runner/lab/lab down api' EXIT; $(BUILT)/release/scale-capture

# Needs cargo-fuzz.
fuzz:
	cd core && for target in $$(cargo fuzz list); do \
		RUSTC_BOOTSTRAP=1 cargo fuzz run --sanitizer none $$target -- \
			-dict=fuzz/words.dict -max_len=1024 -max_total_time=$(FUZZ_SECONDS) || exit; \
	done
