//! A soak test. On one kubeadm cluster, it moves the ranges and renames nodes for many rounds.
//! During each run it kills the run, reboots hosts, and creates pods and Services.
//!
//! `SOAK_SEED` and `SOAK_ROUNDS` choose other rounds. The seed fixes what happens and after which
//! step, but not the exact moment.

mod disturbance;
mod job;
mod run;

use std::collections::BTreeMap;
use std::time::Instant;

use fastrand::Rng;

use crate::lab::*;
use crate::moves::assert_works;
use disturbance::Disturbance;
use job::SoakJob;
use run::{Ending, Run};

const DISTURBANCES_PER_ROUND: usize = 3;

fn setting(name: &str, default: u64) -> u64 {
    match std::env::var(name) {
        Ok(text) => text.parse().unwrap(),
        Err(_) => default,
    }
}

fn start_workloads() {
    on("w1", "mkdir -p /var/data");
    kubectl(&format!(
        "apply -f {FOLDER}/web.yaml -f {FOLDER}/ledger.yaml"
    ));
    kubectl("rollout status deployment/web --timeout 180s");
    kubectl("rollout status statefulset/ledger --timeout 180s");
}

/// Appends a line to the local volume, and returns all that the volume then holds.
fn append_to_ledger(line: &str) -> String {
    kubectl(&format!(
        "exec ledger-0 -- sh -c 'echo {line} >>/data/rounds; cat /data/rounds'"
    ))
}

fn assert_healthy(ledger: &str) {
    eventually("every Node is ready and uncordoned", || {
        let nodes = try_kubectl("get nodes --no-headers", "").out;
        nodes.matches(" Ready ").count() == hosts().len()
    });
    eventually("the local volume has all its data", || {
        try_kubectl("exec ledger-0 -- cat /data/rounds", "").out == ledger
    });
    // A host that has just rebooted needs a moment to start its DNS pod and its routes.
    let calls = "for call in $(seq 5); do timeout 3 wget -qO /dev/null web; sleep 1; done";
    eventually("the StatefulSet reaches a Service by name", || {
        try_kubectl(&format!("exec ledger-0 -- sh -ec '{calls}'"), "").code == Some(0)
    });
    assert_works();
}

fn play_round(round: u64, job: &SoakJob, random: &mut Rng) -> Ending {
    let must_roll_back = random.u8(..3) == 0;
    let ledger = append_to_ledger(&format!("round-{round}"));
    let mut run = Run::plan(&job.intent());
    println!("round {round}: {job:?}, with {} steps", run.step_count());

    let mut moments: Vec<usize> = (0..DISTURBANCES_PER_ROUND)
        .map(|_| random.usize(1..run.step_count()))
        .collect();
    moments.sort_unstable();
    let mut disturbances: Vec<Disturbance> = moments
        .iter()
        .map(|_| Disturbance::choose(random))
        .collect();
    if must_roll_back {
        disturbances[DISTURBANCES_PER_ROUND - 1] = Disturbance::Kill;
    }
    for (moment, disturbance) in moments.into_iter().zip(&disturbances) {
        if !run.continue_until(moment) {
            break;
        }
        println!("  after {moment} steps: {disturbance:?}");
        disturbance.cause(&mut run);
    }
    let ending = if must_roll_back {
        run.roll_back_or_finish()
    } else {
        run.finish_or_roll_back()
    };

    assert_healthy(&ledger);
    disturbance::check_and_remove_new_objects();
    job.assert_outcome(ending.is_applied());
    if ending.is_applied() {
        run.assert_nothing_is_left_to_do();
    }
    ending
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn every_round_ends_applied_or_rolled_back_with_the_network_and_the_data_intact() {
    let mut random = Rng::with_seed(setting("SOAK_SEED", 1));
    start_workloads();
    let mut endings: BTreeMap<&str, Vec<Ending>> = BTreeMap::new();
    for round in 1..=setting("SOAK_ROUNDS", 20) {
        let began = Instant::now();
        let mut round_random = random.fork();
        let job = SoakJob::choose(round, &mut round_random);
        let ending = play_round(round, &job, &mut round_random);
        let seconds = began.elapsed().as_secs();
        println!("round {round}: {ending:?} in {seconds} s");
        endings.entry(job.name()).or_default().push(ending);
    }
    println!("{endings:#?}");
    for (job, endings) in endings {
        let always_fails = endings
            .iter()
            .all(|ending| *ending == Ending::RolledBackAfterError);
        assert!(!always_fails, "every {job} has stopped with an error");
    }
}
