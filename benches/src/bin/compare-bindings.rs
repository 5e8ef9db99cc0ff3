//! Times one patch inside a Rust, a Python and a Node process, beside each language's usual
//! library. See `make compare-bindings`.

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use kuberefit::manifest::{self, Patch, PatchType};
use kuberefit_benches::{TARGET, VALUE, VARIABLE, change, manifest};

type Outcome<T> = Result<T, Box<dyn Error>>;

const ROUNDS: usize = 5;
const CALLS: usize = 60;

/// The fastest call, in milliseconds. On a shared machine, that is the one least disturbed.
fn in_rust(text: &str, change: &str) -> Outcome<f64> {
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

/// Runs a script that prints the binding's fastest call, and then that of the usual library.
fn in_script(program: &str, script: &str, file: &Path) -> Outcome<[f64; 2]> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(script);
    let words = [&change(), TARGET, VARIABLE, VALUE, &CALLS.to_string()];
    let done = Command::new(program)
        .arg(script)
        .arg(file)
        .args(words)
        .output()?;
    let figures: Vec<f64> = String::from_utf8(done.stdout)?
        .lines()
        .map(str::parse)
        .collect::<Result<_, _>>()?;
    Ok(figures
        .try_into()
        .map_err(|_| String::from_utf8_lossy(&done.stderr).into_owned())?)
}

fn main() -> Outcome<()> {
    let text = std::env::args()
        .nth(1)
        .map_or(Ok(manifest()), fs::read_to_string)?;
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, &text)?;
    let mut fastest = [f64::MAX; 5];
    for _ in 0..ROUNDS {
        let [python, ruamel] = in_script("python", "bindings.py", file.path())?;
        let [node, yaml] = in_script("node", "bindings.mjs", file.path())?;
        let round = [in_rust(&text, &change())?, python, node, ruamel, yaml];
        fastest = std::array::from_fn(|index| fastest[index].min(round[index]));
    }
    println!(
        "| {:.2} MB | ms | Times Rust |\n|---|---|---|",
        text.len() as f64 / 1e6
    );
    for (name, time) in ["Rust", "Python", "Node", "ruamel.yaml", "npm's yaml"]
        .into_iter()
        .zip(fastest)
    {
        println!("| {name} | {time:.2} | {:.2} |", time / fastest[0]);
    }
    Ok(())
}
