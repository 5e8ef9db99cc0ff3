//! Reads of a host that several executors share. Each `query_` function builds a query, and the
//! function after it takes the result from the observation.

use std::collections::BTreeSet;

use ipnet::IpNet;

use crate::action::Query;
use crate::action::executor::{command_output, command_text};
use crate::error::Result;
use crate::hostfile::network;
use crate::hostfile::network::Route;
use crate::snapshot::{ROUTES, Snapshot, node_file};

const EXISTING_PATHS_OUTPUT_KEY: &str = "present";

/// Asks which of these paths exist.
pub(super) fn query_existing_paths(node: &str, paths: &[&str]) -> Query {
    // The loop goes through the arguments. The second "sh" fills `$0`, which is not among them.
    let script = r#"for path; do [ ! -e "$path" ] || echo "$path"; done"#;
    let mut command = vec!["sh", "-c", script, "sh"];
    command.extend(paths);
    Query::output(node, EXISTING_PATHS_OUTPUT_KEY, &command)
}

/// The paths that exist, of those that were given to [`query_existing_paths`].
pub(super) fn existing_paths(observed: &Snapshot, node: &str) -> Result<BTreeSet<String>> {
    let output = command_text(observed, node, EXISTING_PATHS_OUTPUT_KEY)?;
    Ok(output.lines().map(str::to_owned).collect())
}

/// The option that selects a range's address family in the `ip` command.
pub(super) fn family_option(range: IpNet) -> &'static str {
    if range.addr().is_ipv4() { "-4" } else { "-6" }
}

/// Asks for the routes of a range's address family.
pub(super) fn query_routes(node: &str, range: IpNet) -> Query {
    Query::output(node, ROUTES, &["ip", family_option(range), "-j", "route"])
}

/// The host's routes. `observed` must have the result of [`query_routes`].
pub(super) fn routes(observed: &Snapshot, node: &str) -> Result<Vec<Route>> {
    network::routes(command_output(observed, node, ROUTES)?)
}

/// A file's text, trimmed of whitespace. A missing file gives an empty string.
pub(super) fn file_text(observed: &Snapshot, node: &str, path: &str) -> String {
    let bytes = observed.file(&node_file(node, path)).unwrap_or_default();
    String::from_utf8_lossy(bytes).trim().to_owned()
}
