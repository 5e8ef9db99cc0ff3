//! The measured edit, made with the `yaml-edit` crate.

use std::error::Error;
use std::io::Write;

use kuberefit_benches::{TARGET, VALUE, VARIABLE};
use yaml_edit::{Mapping, YamlFile};

fn says(mapping: &Mapping, key: &str, wanted: &str) -> bool {
    mapping
        .get(key)
        .and_then(|node| node.as_scalar().map(|scalar| scalar.as_string() == wanted))
        .unwrap_or(false)
}

fn named(mapping: &Mapping, list: &str, name: &str) -> Option<Mapping> {
    mapping
        .get_sequence(list)?
        .values()
        .filter_map(|item| item.as_mapping().cloned())
        .find(|item| says(item, "name", name))
}

fn variable(root: &Mapping) -> Option<Mapping> {
    if !says(root, "kind", "DaemonSet") || !says(&root.get_mapping("metadata")?, "name", TARGET) {
        return None;
    }
    let pod = root
        .get_mapping("spec")?
        .get_mapping("template")?
        .get_mapping("spec")?;
    named(&named(&pod, "containers", TARGET)?, "env", VARIABLE)
}

fn main() -> Result<(), Box<dyn Error>> {
    let file: YamlFile =
        std::fs::read_to_string(std::env::args().nth(1).unwrap_or_default())?.parse()?;
    let found = file
        .documents()
        .find_map(|document| variable(&document.as_mapping()?));
    found
        .ok_or("the variable is not there")?
        .set("value", VALUE);
    Ok(std::io::stdout().write_all(file.to_string().as_bytes())?)
}
