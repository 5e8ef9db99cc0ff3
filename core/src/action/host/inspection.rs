//! What several tasks read on a host.

use std::collections::BTreeSet;

use ipnet::IpNet;

use crate::action::Query;
use crate::action::executor::{command_output, command_text};
use crate::error::Result;
use crate::hostfile::network;
use crate::hostfile::network::Route;
use crate::snapshot::{ROUTES, Snapshot, node_file};

const EXISTING_PATHS: &str = "present";

/// Asks which of these paths exist.
pub(super) fn query_existing_paths(node: &str, paths: &[&str]) -> Query {
    let script = r#"for path; do [ ! -e "$path" ] || echo "$path"; done"#;
    let mut command = vec!["sh", "-c", script, "sh"];
    command.extend(paths);
    Query::output(node, EXISTING_PATHS, &command)
}

/// The answer to [`query_existing_paths`].
pub(super) fn existing_paths(observed: &Snapshot, node: &str) -> Result<BTreeSet<String>> {
    let output = command_text(observed, node, EXISTING_PATHS)?;
    Ok(output.lines().map(str::to_owned).collect())
}

/// The option that selects a range's address family in the `ip` command.
pub(super) fn family_option(range: IpNet) -> &'static str {
    if range.addr().is_ipv4() { "-4" } else { "-6" }
}

/// Asks for the routes of a range's address family.
pub(super) fn query_routes(node: &str, family: IpNet) -> Query {
    Query::output(node, ROUTES, &["ip", family_option(family), "-j", "route"])
}

/// The answer to [`query_routes`].
pub(super) fn routes(observed: &Snapshot, node: &str) -> Result<Vec<Route>> {
    network::routes(command_output(observed, node, ROUTES)?)
}

/// A file's text without the space around it. A missing file gives an empty text.
pub(super) fn file_text(observed: &Snapshot, node: &str, path: &str) -> String {
    let bytes = observed.file(&node_file(node, path)).unwrap_or_default();
    String::from_utf8_lossy(bytes).trim().to_owned()
}
