.PHONY: test test-live lint

# Needs only Rust.
test:
	cargo test --workspace --locked

# Needs root and both iptables backends. Rules change only inside throwaway network namespaces.
test-live:
	cargo test --workspace --locked --test iptables -- --ignored

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- --deny warnings
	RUSTDOCFLAGS='--deny warnings' cargo doc --workspace --no-deps --locked
