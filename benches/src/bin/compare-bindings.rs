//! Times one patch inside a Rust, a Python and a Node process, beside each language's usual
//! library. See `make compare-bindings`.

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use kuberefit::manifest::{self, Patch, PatchType};
use kuberefit_benches::{TARGET, VALUE, VARIABLE, made_up_manifest, patch_text};

type Outcome<T> = Result<T, Box<dyn Error>>;

const ROUNDS: usize = 5;
const CALLS: usize = 60;

/// Returns the time of the fastest call, in milliseconds. On a shared machine, that is the call
/// that other processes disturbed least.
fn time_in_rust(text: &str, change: &str) -> Outcome<f64> {
    let mut fastest = f64::MAX;
    for _ in 0..CALLS {
        let start = Instant::now();
        let patched = manifest::patch(
            text,
            &Patch::from_slice(PatchType::Strategic, change.as_bytes())?,
        )?;
        fastest = fastest.min(start.elapsed().as_secs_f64() * 1000.0);
        if patched == text {
            return Err("the patch changed nothing".into());
        }
    }
    Ok(fastest)
}

/// Runs a Python or Node script, and returns the two times that it prints, in milliseconds: that
/// of kuberefit, and then that of the language's usual YAML library.
fn time_in_script(program: &str, script: &str, file: &Path) -> Outcome<[f64; 2]> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(script);
    let arguments = [&patch_text(), TARGET, VARIABLE, VALUE, &CALLS.to_string()];
    let output = Command::new(program)
        .arg(script)
        .arg(file)
        .args(arguments)
        .output()?;
    let figures: Vec<f64> = String::from_utf8(output.stdout)?
        .lines()
        .map(str::parse)
        .collect::<Result<_, _>>()?;
    Ok(figures
        .try_into()
        .map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())?)
}

fn main() -> Outcome<()> {
    let text = std::env::args()
        .nth(1)
        .map_or(Ok(made_up_manifest()), fs::read_to_string)?;
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, &text)?;
    let mut fastest = [f64::MAX; 5];
    for _ in 0..ROUNDS {
        let [python, ruamel] = time_in_script("python", "bindings.py", file.path())?;
        let [node, yaml] = time_in_script("node", "bindings.mjs", file.path())?;
        let round = [
            time_in_rust(&text, &patch_text())?,
            python,
            node,
            ruamel,
            yaml,
        ];
        fastest = std::array::from_fn(|index| fastest[index].min(round[index]));
    }
    let rust_time = fastest[0];
    println!(
        "| {:.2} MB | ms | Times Rust |\n|---|---|---|",
        text.len() as f64 / 1e6
    );
    for (name, time) in ["Rust", "Python", "Node", "ruamel.yaml", "npm's yaml"]
        .into_iter()
        .zip(fastest)
    {
        println!("| {name} | {time:.2} | {:.2} |", time / rust_time);
    }
    Ok(())
}
