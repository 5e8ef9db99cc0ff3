//! Tests of the public API, in one binary so that they link once.

mod bad_input;
mod blockers;
mod by_hand;
mod cidr;
mod cluster;
mod firewall;
mod formats;
mod generate;
mod guards;
mod intent;
mod laws;
mod node_files;
mod order;
mod review;
mod risks;
mod snapshot;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run. `PROPTEST_CASES` asks for more.
fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |more| more.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Config::default() }
}
