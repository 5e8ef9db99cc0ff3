//! Reads a YAML file and only parses it. `make compare` runs this as the lower bound for a patch.

fn main() -> std::io::Result<()> {
    let text = std::fs::read_to_string(std::env::args().nth(1).unwrap_or_default())?;
    println!("{}", kuberefit_benches::bare_parse(&text));
    Ok(())
}
