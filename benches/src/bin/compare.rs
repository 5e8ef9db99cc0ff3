//! Runs the `patch` example and its peers in turn as whole processes, and prints the ratios. See
//! `make compare`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use kuberefit_benches::measure::{Cost, Outcome, built_program, median, run};
use kuberefit_benches::{TARGET, VALUE, VARIABLE, large_manifest, made_up_manifest, patch_text};

/// Counts the lines of a program's output that have the new value, with or without quotes.
fn count_edits(out: &Path) -> Outcome<usize> {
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
        .map_or(Ok(made_up_manifest()), fs::read_to_string)?;
    let scratch = tempfile::tempdir()?;
    let [small_file, large_file, patch_file, out] =
        ["small.yaml", "large.yaml", "patch.yaml", "out"].map(|name| scratch.path().join(name));
    fs::write(&small_file, &small)?;
    fs::write(&large_file, large_manifest(&small))?;
    fs::write(&patch_file, patch_text())?;
    let yq_expression = format!(
        "(select(.kind == \"DaemonSet\" and .metadata.name == \"{TARGET}\").spec.template.spec.containers[] \
         | select(.name == \"{TARGET}\").env[] | select(.name == \"{VARIABLE}\").value) = \"{VALUE}\""
    );

    println!(
        "| Input | Program | CPU ms | kuberefit's share | Peak MB | Times the input |\n|---|---|---|---|---|---|"
    );
    for (file, rounds) in [(&small_file, 41), (&large_file, 7)] {
        let mut patch_example = built_program("examples/patch")?;
        patch_example.arg(file).arg(&patch_file);
        let mut yq = Command::new(std::env::var_os("YQ").unwrap_or("yq".into()));
        yq.arg(&yq_expression).arg(file);
        let mut yaml_edit = built_program("with-yaml-edit")?;
        yaml_edit.arg(file);
        let mut bare_parse = built_program("bare-parse")?;
        bare_parse.arg(file);
        let mut programs = [
            ("kuberefit", patch_example),
            ("yq", yq),
            ("yaml-edit", yaml_edit),
            ("bare parse", bare_parse),
        ];

        let mut runs: [Vec<Cost>; 4] = Default::default();
        for _ in 0..rounds {
            for ((name, command), runs) in programs.iter_mut().zip(&mut runs) {
                runs.push(run(command, &out)?);
                if *name != "bare parse" && count_edits(&out)? != 1 {
                    return Err(format!("{name} did not make exactly one edit").into());
                }
            }
        }
        let medians = runs.map(|runs| median(runs, |cost| cost.cpu));
        let kuberefit_cpu = medians[0].cpu;
        let size = fs::metadata(file)?.len() as f64;
        for ((name, _), Cost { cpu, peak, .. }) in programs.iter().zip(medians) {
            let share = kuberefit_cpu / cpu;
            let cpu_ms = cpu * 1000.0;
            println!(
                "| {:.2} MB | {name} | {cpu_ms:.1} | {share:.2} | {:.1} | {:.1} |",
                size / 1e6,
                peak / 1e6,
                peak / size
            );
        }
    }
    Ok(())
}
