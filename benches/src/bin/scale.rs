//! Loads and plans the largest cluster that Kubernetes supports, and one a tenth its size. See
//! `make scale`.
//!
//! It fails if planning takes more than a third of the CPU time that jq needs to parse the same
//! files, or exceeds the limit on memory or on growth. With the arguments `FOLDER NODES`, it only
//! writes a snapshot of that size.

use std::fs;
use std::path::Path;
use std::process::Command;

use kuberefit_benches::cluster::{self, Form};
use kuberefit_benches::measure::{Cost, Outcome, built_program, median, run};

const ROUNDS: usize = 5;
const MAX_SHARE_OF_JQ_CPU: f64 = 1.0 / 3.0;
/// The limit on peak memory, as a multiple of the snapshot's size.
const MAX_MEMORY_RATIO: f64 = 1.5;
/// The limit on CPU time, as a multiple of the time for a cluster a tenth the size.
const MAX_CPU_RATIO: f64 = 12.0;

fn intents() -> [(&'static str, String); 4] {
    [
        (
            "ChangeCidr, pods",
            "{kind: ChangeCidr, pods: 10.128.0.0/10}".into(),
        ),
        (
            "ChangeCidr, Services",
            "{kind: ChangeCidr, services: 10.96.0.0/16}".into(),
        ),
        (
            "PinWorkload",
            "{kind: PinWorkload, workload: kube-system/deployment/coredns, role: control-plane}"
                .into(),
        ),
        (
            "RenameNode",
            format!(
                "{{kind: RenameNode, node: {}, newName: db-1}}",
                cluster::worker(0)
            ),
        ),
    ]
}

/// The measurements of planning one intent.
#[derive(Default)]
struct IntentRuns {
    /// The runs on the largest cluster.
    whole: Vec<Cost>,
    /// The runs on the cluster a tenth that size.
    tenth: Vec<Cost>,
    /// The number of lines in the largest cluster's plan, without the lists of nodes at its end.
    lines: usize,
}

/// Returns the larger snapshot's size in bytes, jq's median cost, and the runs of each intent.
fn measure(folder: &Path, form: Form) -> Outcome<(f64, Cost, [IntentRuns; 4])> {
    let [whole, tenth, intent, out] =
        ["whole", "tenth", "intent.yaml", "out"].map(|name| folder.join(name));
    let size = cluster::write(&whole, 5000, form)? as f64;
    cluster::write(&tenth, 500, form)?;
    let lists = fs::read_dir(whole.join("cluster"))?
        .map(|entry| Ok(entry?.path()))
        .collect::<Outcome<Vec<_>>>()?;
    let mut jq = Vec::new();
    let mut plans = <[IntentRuns; 4]>::default();
    for _ in 0..ROUNDS {
        jq.push(run(Command::new("jq").arg("empty").args(&lists), &out)?);
        for ((name, text), planned) in intents().iter().zip(&mut plans) {
            fs::write(&intent, text)?;
            // Alternate between the sizes, so that a change in the machine's speed affects both.
            for (snapshot, runs) in [(&tenth, &mut planned.tenth), (&whole, &mut planned.whole)] {
                runs.push(run(
                    built_program("examples/plan")?.args([snapshot, &intent]),
                    &out,
                )?);
                let plan = fs::read_to_string(&out)?;
                if !plan.contains("Phase 1") || plan.contains("not-checked") {
                    return Err(format!("{name} has no steps, or left a check out:\n{plan}").into());
                }
                planned.lines = plan.lines().take_while(|line| *line != "List 1").count();
            }
        }
    }
    Ok((size, median(jq, |cost| cost.cpu), plans))
}

fn main() -> Outcome<()> {
    if let [folder, nodes] = &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        return cluster::write(Path::new(folder), nodes.parse()?, Form::Capture).map(drop);
    }
    println!(
        "| Snapshot | Intent | CPU s | Of jq's | Peak MB | Times the snapshot | Times a tenth's CPU | Lines of text |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let mut all_within_limits = true;
    for form in [Form::Capture, Form::Kubectl] {
        let (size, jq, plans) = measure(tempfile::tempdir()?.path(), form)?;
        let snapshot = format!("{form:?}, {:.0} MB; jq {:.1} s", size / 1e6, jq.cpu);
        for ((name, _), planned) in intents().iter().zip(plans) {
            let Cost { cpu, peak, .. } = median(planned.whole, |cost| cost.cpu);
            let tenth = median(planned.tenth, |cost| cost.cpu);
            let lines = planned.lines;
            let share = cpu / jq.cpu;
            let memory = peak / size;
            let growth = cpu / tenth.cpu;
            let peak_mb = peak / 1e6;
            println!(
                "| {snapshot} | {name} | {cpu:.1} | {share:.2} | {peak_mb:.0} | {memory:.2} | {growth:.1} | {lines} |"
            );
            all_within_limits &= share <= MAX_SHARE_OF_JQ_CPU
                && memory <= MAX_MEMORY_RATIO
                && growth <= MAX_CPU_RATIO;
        }
    }
    if all_within_limits {
        Ok(())
    } else {
        Err("a figure misses its target".into())
    }
}
