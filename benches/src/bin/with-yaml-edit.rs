//! Makes the benchmarks' edit with the `yaml-edit` crate, and prints the result. `make compare`
//! runs this as one of kuberefit's peers.

use std::error::Error;
use std::io::Write;

use kuberefit_benches::{TARGET, VALUE, VARIABLE};
use yaml_edit::{Mapping, YamlFile};

fn has_value(mapping: &Mapping, key: &str, wanted: &str) -> bool {
    mapping
        .get(key)
        .and_then(|node| node.as_scalar().map(|scalar| scalar.as_string() == wanted))
        .unwrap_or(false)
}

fn find_by_name(mapping: &Mapping, list_key: &str, name: &str) -> Option<Mapping> {
    mapping
        .get_sequence(list_key)?
        .values()
        .filter_map(|item| item.as_mapping().cloned())
        .find(|item| has_value(item, "name", name))
}

fn find_variable(root: &Mapping) -> Option<Mapping> {
    if !has_value(root, "kind", "DaemonSet")
        || !has_value(&root.get_mapping("metadata")?, "name", TARGET)
    {
        return None;
    }
    let pod_spec = root
        .get_mapping("spec")?
        .get_mapping("template")?
        .get_mapping("spec")?;
    let container = find_by_name(&pod_spec, "containers", TARGET)?;
    find_by_name(&container, "env", VARIABLE)
}

fn main() -> Result<(), Box<dyn Error>> {
    let file: YamlFile =
        std::fs::read_to_string(std::env::args().nth(1).unwrap_or_default())?.parse()?;
    let found = file
        .documents()
        .find_map(|document| find_variable(&document.as_mapping()?));
    found
        .ok_or("the variable is not there")?
        .set("value", VALUE);
    Ok(std::io::stdout().write_all(file.to_string().as_bytes())?)
}
