//! Runs the `patch` example and its peers in turn as whole processes, and prints the ratios. See
//! `make compare`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use kuberefit_benches::measure::{Cost, Outcome, built, median, run};
use kuberefit_benches::{TARGET, VALUE, VARIABLE, change, large, manifest};

fn edits(out: &Path) -> Outcome<usize> {
    let lines = BufReader::new(File::open(out)?)
        .lines()
        .map_while(Result::ok);
    Ok(lines
        .filter(|line| line.replace('"', "").ends_with(&format!("value: {VALUE}")))
        .count())
}

fn main() -> Outcome<()> {
    let small = std::env::args()
        .nth(1)
        .map_or(Ok(manifest()), fs::read_to_string)?;
    let scratch = tempfile::tempdir()?;
    let [small_file, large_file, patch_file, out] =
        ["small.yaml", "large.yaml", "patch.yaml", "out"].map(|name| scratch.path().join(name));
    fs::write(&small_file, &small)?;
    fs::write(&large_file, large(&small))?;
    fs::write(&patch_file, change())?;
    let expression = format!(
        "(select(.kind == \"DaemonSet\" and .metadata.name == \"{TARGET}\").spec.template.spec.containers[] \
         | select(.name == \"{TARGET}\").env[] | select(.name == \"{VARIABLE}\").value) = \"{VALUE}\""
    );

    println!(
        "| Input | Program | CPU ms | kuberefit's share | Peak MB | Times the input |\n|---|---|---|---|---|---|"
    );
    for (file, rounds) in [(&small_file, 41), (&large_file, 7)] {
        let yq = Command::new(std::env::var_os("YQ").unwrap_or("yq".into()));
        let mut programs = [
            ("kuberefit", built("examples/patch")?),
            ("yq", yq),
            ("yaml-edit", built("with-yaml-edit")?),
            ("bare parse", built("bare-parse")?),
        ];
        programs[1].1.arg(&expression);
        programs
            .iter_mut()
            .for_each(|(_, command)| _ = command.arg(file));
        programs[0].1.arg(&patch_file);

        let mut runs: [Vec<Cost>; 4] = Default::default();
        for _ in 0..rounds {
            for ((name, command), runs) in programs.iter_mut().zip(&mut runs) {
                runs.push(run(command, &out)?);
                if *name != "bare parse" && edits(&out)? != 1 {
                    return Err(format!("{name} did not make exactly one edit").into());
                }
            }
        }
        let medians = runs.map(|runs| median(runs, |cost| cost.cpu));
        let size = fs::metadata(file)?.len() as f64;
        for ((name, _), Cost { cpu, peak, .. }) in programs.iter().zip(medians) {
            let share = medians[0].cpu / cpu;
            let time = cpu * 1000.0;
            println!(
                "| {:.2} MB | {name} | {time:.1} | {share:.2} | {:.1} | {:.1} |",
                size / 1e6,
                peak / 1e6,
                peak / size
            );
        }
    }
    Ok(())
}
