//! Finds the systemd unit that runs k3s on a host, and the files that the unit consists of.

use crate::error::Result;
use crate::hostfile::systemd::Service;
use crate::inputs::{Importance, Inputs};
use crate::snapshot::{K3S_UNIT, Need, Presence, Snapshot, node_output};
use crate::text;

/// Prints a paragraph for each unit of k3s. It leaves out the command line and the variables, which
/// may hold the token.
const LIST_UNITS: &str = "systemctl list-unit-files --no-legend 'k3s*.service' | \
    while read -r unit _; do \
    systemctl show -p Id,ActiveState,FragmentPath,DropInPaths,EnvironmentFiles -- \"$unit\"; \
    echo; done";

#[derive(Default)]
pub(super) struct Unit {
    pub name: String,
    pub is_running: bool,
    /// The unit's own file, followed by its drop-ins.
    unit_files: Vec<String>,
    /// These need not exist.
    environment_files: Vec<String>,
}

impl Unit {
    /// The host's only unit of k3s or, if it has several, the only one that runs.
    pub(super) fn find(snapshot: &Snapshot, node: &str) -> Result<Option<Self>> {
        let path = node_output(node, K3S_UNIT);
        let listing = text::decode(snapshot.file(&path).unwrap_or_default())
            .map_err(|error| error.in_file(&path))?;
        let mut units = Self::parse_all(&listing);
        if units.len() > 1 {
            units.retain(|unit| unit.is_running);
        }
        Ok(units.pop().filter(|_| units.is_empty()))
    }

    fn parse_all(listing: &str) -> Vec<Self> {
        let mut units = vec![Self::default()];
        for line in text::lines(listing).map(|line| line.text.trim()) {
            let Some((property, value)) = line.split_once('=') else {
                units.push(Self::default());
                continue;
            };
            let unit = units.last_mut().expect("the list starts with a unit");
            match property {
                "Id" => unit.name = value.into(),
                "ActiveState" => unit.is_running = !["inactive", "failed"].contains(&value),
                "FragmentPath" => unit.unit_files.insert(0, value.into()),
                "DropInPaths" => unit
                    .unit_files
                    .extend(value.split_whitespace().map(Into::into)),
                "EnvironmentFiles" => {
                    let path = value.split(" (ignore_errors=").next().unwrap_or(value);
                    unit.environment_files.push(path.into());
                }
                _ => {}
            }
        }
        for unit in &mut units {
            unit.environment_files.retain(|path| !path.is_empty());
        }
        // A masked unit has no file.
        let has_file = |unit: &Self| {
            unit.unit_files
                .first()
                .is_some_and(|path| path.ends_with(".service"))
        };
        units.retain(|unit| !unit.name.is_empty() && has_file(unit));
        units
    }

    /// Asks for the listing, and once that is there, for the files that it names.
    pub(super) fn request_inputs(inputs: &mut Inputs<'_>, importance: Importance, node: &str) {
        inputs.request_output(importance, node, K3S_UNIT, &["sh", "-c", LIST_UNITS]);
        if let Ok(Some(unit)) = Self::find(inputs.snapshot, node) {
            let paths = unit.missing_files(inputs.snapshot, node);
            if !paths.is_empty() {
                let node = node.into();
                inputs.add_missing(importance, Need::Files { node, paths });
            }
        }
    }

    fn missing_files(&self, snapshot: &Snapshot, node: &str) -> Vec<String> {
        let presence = |path: &String| snapshot.presence(node, path);
        let mut missing = self.unit_files.clone();
        missing.retain(|path| !matches!(presence(path), Presence::Present));
        // A snapshot that was collected by hand gets these together with the unit's own file.
        let is_unit_missing = !missing.is_empty();
        let is_unknown = |path: &&String| match presence(path) {
            Presence::Unknown => true,
            Presence::AssumedAbsent => is_unit_missing,
            Presence::Present | Presence::Absent => false,
        };
        missing.extend(self.environment_files.iter().filter(is_unknown).cloned());
        missing
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &String> {
        self.unit_files.iter().chain(&self.environment_files)
    }

    /// The unit's command line and variables. It is `None` if the snapshot lacks one of its files.
    pub(super) fn read(&self, snapshot: &Snapshot, node: &str) -> Result<Option<Service>> {
        if !self.missing_files(snapshot, node).is_empty() {
            return Ok(None);
        }
        let mut service = Service::default();
        for path in &self.unit_files {
            snapshot.read_node_file(node, path, |text| service.read_unit_file(path, text))?;
        }
        for path in &self.environment_files {
            snapshot
                .read_node_file(node, path, |text| service.read_environment_file(path, text))?;
        }
        Ok(Some(service))
    }
}
