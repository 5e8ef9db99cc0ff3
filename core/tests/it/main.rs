//! Tests of the public API, in one binary so that they link once.

mod allocators;
mod aws;
mod backups;
mod bad_input;
mod balancer_checks;
mod balancer_laws;
mod balancers;
mod batches;
mod block_sizes;
mod blockers;
mod by_hand;
mod calico_moves;
mod cases;
mod cidr;
mod cluster;
mod control_plane_blockers;
mod control_plane_laws;
mod control_planes;
mod corpus;
mod deployers;
mod disruption;
mod dual_stack;
mod edge;
mod edited;
mod everyday_joins;
mod fake;
mod firewall;
mod flannel_moves;
mod formats;
mod generate;
mod guards;
mod helm;
mod inspection;
mod intent;
mod job_kills;
mod jobs;
mod join;
mod journal;
mod kills;
mod kubectl;
mod laws;
mod layers;
mod mentions;
mod merge_keys;
mod mid_run;
mod near_misses;
mod node_files;
mod nodes;
mod nodes_laws;
mod order;
mod ordinary_files;
mod owners;
mod patch_laws;
mod patch_lists;
mod patch_rules;
mod patch_selection;
mod patch_style;
mod placement;
mod placement_laws;
mod placement_warnings;
mod plan_details;
mod platforms;
mod pod_ranges;
mod process;
mod range_hazards;
mod range_laws;
mod released;
mod repairs;
mod resaved;
mod restarts;
mod review;
mod rewrites;
mod risks;
mod rollbacks;
mod rolling_restarts;
mod runs;
mod secrets;
mod service_ranges;
mod shop;
mod site;
mod snapshot;
mod taints;
mod targets;
mod tolerations;
mod untried;
mod watches;

use proptest::test_runner::{Config, RngSeed};

/// Seeds the property tests, so that every run has the same cases. `PROPTEST_CASES` sets how many.
fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |more| more.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        ..Config::default()
    }
}
