//! Loads and plans the largest cluster that Kubernetes supports, and one a tenth its size. See
//! `make scale`.
//!
//! It fails if a figure misses its target.

use std::fs;
use std::path::Path;
use std::process::Command;

use kuberefit_benches::cluster::{self, Form};
use kuberefit_benches::measure::{Cost, Outcome, built, median, run};

const ROUNDS: usize = 5;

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

/// An intent's runs, and the lines of its plan without the lists at its end.
#[derive(Default)]
struct Planned {
    whole: Vec<Cost>,
    tenth: Vec<Cost>,
    lines: usize,
}

/// The snapshot's size, jq's cost, and each intent's.
fn measure(folder: &Path, form: Form) -> Outcome<(f64, Cost, [Planned; 4])> {
    let [whole, tenth, intent, out] =
        ["whole", "tenth", "intent.yaml", "out"].map(|name| folder.join(name));
    let size = cluster::write(&whole, 5000, form)? as f64;
    cluster::write(&tenth, 500, form)?;
    let lists = fs::read_dir(whole.join("cluster"))?
        .map(|entry| Ok(entry?.path()))
        .collect::<Outcome<Vec<_>>>()?;
    let mut jq = Vec::new();
    let mut plans = <[Planned; 4]>::default();
    for _ in 0..ROUNDS {
        jq.push(run(Command::new("jq").arg("empty").args(&lists), &out)?);
        for ((name, text), planned) in intents().iter().zip(&mut plans) {
            fs::write(&intent, text)?;
            // The sizes take turns, since a shared machine's speed drifts.
            for (snapshot, runs) in [(&tenth, &mut planned.tenth), (&whole, &mut planned.whole)] {
                runs.push(run(
                    built("examples/plan")?.args([snapshot, &intent]),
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
    let mut is_met = true;
    for form in [Form::Capture, Form::Kubectl] {
        let (size, jq, plans) = measure(tempfile::tempdir()?.path(), form)?;
        let snapshot = format!("{form:?}, {:.0} MB; jq {:.1} s", size / 1e6, jq.cpu);
        for (
            (name, _),
            Planned {
                whole,
                tenth,
                lines,
            },
        ) in intents().iter().zip(plans)
        {
            let [Cost { cpu, peak, .. }, tenth] =
                [whole, tenth].map(|runs| median(runs, |cost| cost.cpu));
            let share = cpu / jq.cpu;
            let memory = peak / size;
            let growth = cpu / tenth.cpu;
            let peak = peak / 1e6;
            println!(
                "| {snapshot} | {name} | {cpu:.1} | {share:.2} | {peak:.0} | {memory:.2} | {growth:.1} | {lines} |"
            );
            is_met &= share <= 1.0 / 3.0 && memory <= 1.5 && growth <= 12.0;
        }
    }
    if is_met {
        Ok(())
    } else {
        Err("a figure misses its target".into())
    }
}
