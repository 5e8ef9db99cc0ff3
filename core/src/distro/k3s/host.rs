//! Works out which settings k3s has on a host, and where each is written.
//!
//! k3s reads its configuration file, and then the drop-ins beside it in the order of their names. A
//! later key replaces an earlier one, unless it ends in `+`. The unit's flags come last: they add to
//! a list, and replace a single value. A variable counts only if nothing else gives a value.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::Value;

use super::restarts::restarted;
use super::unit::Unit;
use super::{ARGUMENTS_ANNOTATION, K3s};
use crate::distro::Distro;
use crate::error::{Error, Result};
use crate::finding::Place;
use crate::hostfile::systemd::{Service, Source, Word};
use crate::inputs::{Importance, Inputs};
use crate::ranges::RangeSetting;
use crate::snapshot::views::{NODE, Node};
use crate::snapshot::{K3S_DROP_INS, Need, Presence, Snapshot, node_file, node_output};
use crate::{cidr, manifest, text};

const DEFAULT_CONFIG_FILE: &str = "/etc/rancher/k3s/config.yaml";
const DEFAULT_DATA_DIR: &str = "/var/lib/rancher/k3s";
const DEFAULT_API_PORT: u16 = 6443;
const LIST_FOLDER: &str = r#"[ ! -d "$1" ] || ls -1Ap -- "$1""#;
/// The settings that also have a short flag.
const SHORT_NAMES: [(&str, &str); 4] = [
    ("config", "c"),
    ("data-dir", "d"),
    ("server", "s"),
    ("token", "t"),
];

/// A setting that holds the ranges of the pods or of the Services.
#[derive(Clone, Copy)]
pub(super) struct RangeKey {
    pub name: &'static str,
    default: &'static str,
    default_ipv6: &'static str,
}

pub(super) const CLUSTER_CIDR: RangeKey = RangeKey {
    name: "cluster-cidr",
    default: "10.42.0.0/16",
    default_ipv6: "fd00:42::/56",
};
pub(super) const SERVICE_CIDR: RangeKey = RangeKey {
    name: "service-cidr",
    default: "10.43.0.0/16",
    default_ipv6: "fd00:43::/112",
};

/// One value of a setting, or one entry of its list. It may be a secret.
#[derive(Clone)]
pub(super) struct Entry {
    pub text: String,
    pub origin: Origin,
}

#[derive(Clone)]
pub(super) enum Origin {
    /// A key of a configuration file, as it is written there.
    Key { path: String, key: String },
    /// A word of the unit's command line or of its environment.
    Unit(Vec<Source>),
}

impl From<&Word> for Entry {
    fn from(word: &Word) -> Self {
        Self {
            text: word.text.clone(),
            origin: Origin::Unit(word.sources.clone()),
        }
    }
}

pub(super) struct Host<'s> {
    pub snapshot: &'s Snapshot,
    pub name: &'s str,
    pub unit: Unit,
    service: Service,
    command_line: Vec<Word>,
    pub config_file: String,
    /// The path and the content of each configuration file, in the order in which k3s reads them.
    pub config: Vec<(String, Value)>,
}

impl<'s> Host<'s> {
    pub(super) fn request_inputs(inputs: &mut Inputs<'_>, importance: Importance, node: &str) {
        Unit::request_inputs(inputs, importance, node);
        // An unreadable unit is reported when the plan reads it.
        let Ok(Some(host)) = Host::without_config(inputs.snapshot, node) else {
            return;
        };
        if !host.has_local_config() {
            return;
        }
        let folder = host.drop_in_folder();
        let list = ["sh", "-c", LIST_FOLDER, "list-drop-ins", &folder];
        inputs.request_output(importance, node, K3S_DROP_INS, &list);
        let paths = host.missing_config_files();
        if !paths.is_empty() {
            let node = node.into();
            inputs.add_missing(importance, Need::Files { node, paths });
        }
    }

    fn without_config(snapshot: &'s Snapshot, name: &'s str) -> Result<Option<Self>> {
        let Some(unit) = Unit::find(snapshot, name)? else {
            return Ok(None);
        };
        let Some(service) = unit.read(snapshot, name)? else {
            return Ok(None);
        };
        let mut host = Self {
            snapshot,
            name,
            unit,
            command_line: service.command_line(),
            service,
            config_file: DEFAULT_CONFIG_FILE.into(),
            config: Vec::new(),
        };
        // For this one setting, the variable wins, and then the first flag.
        let flag = host.flags("config").into_iter().next();
        if let Some(entry) = host.variable("K3S_CONFIG_FILE").or(flag) {
            host.config_file = entry.text;
        }
        Ok(Some(host))
    }

    /// It is `None` if an input is missing, or if k3s is not started in a way that a plan can follow.
    pub(super) fn read(snapshot: &'s Snapshot, name: &'s str) -> Result<Option<Self>> {
        let Some(mut host) = Self::without_config(snapshot, name)? else {
            return Ok(None);
        };
        let can_be_read = host.role().is_some() && host.has_local_config();
        if !can_be_read
            || host.drop_in_listing().is_none()
            || !host.missing_config_files().is_empty()
        {
            return Ok(None);
        }
        let drop_in_start = format!("{}/", host.drop_in_folder());
        let is_drop_in = |path: &&str| {
            path.strip_prefix(&drop_in_start)
                .is_some_and(is_drop_in_name)
        };
        let drop_ins = snapshot
            .files_of(name)
            .map(|(path, _)| path)
            .filter(is_drop_in);
        for path in [host.config_file.as_str()].into_iter().chain(drop_ins) {
            if let Some(mapping) = snapshot.read_node_file(name, path, manifest::read_mapping)? {
                host.config.push((path.into(), mapping.unwrap_or_default()));
            }
        }
        Ok(Some(host))
    }

    /// Like [`read`](Self::read), for a host that an earlier check has found to be readable.
    pub(super) fn require(snapshot: &'s Snapshot, name: &'s str) -> Result<Self> {
        Self::read(snapshot, name)?.ok_or_else(|| {
            let message = format!("k3s's settings on {name} cannot be read; capture again");
            Error::new("setting-unclear", message)
        })
    }

    /// The servers whose settings can be read.
    pub(super) fn servers(snapshot: &'s Snapshot) -> Result<Vec<Self>> {
        let mut servers = Vec::new();
        for name in K3s.control_planes(snapshot)? {
            servers.extend(Self::read(snapshot, name)?);
        }
        Ok(servers)
    }

    /// k3s can also fetch its configuration from a URL.
    fn has_local_config(&self) -> bool {
        self.config_file.starts_with('/')
    }

    pub(super) fn drop_in_folder(&self) -> String {
        format!("{}.d", self.config_file)
    }

    fn drop_in_listing(&self) -> Option<String> {
        let bytes = self.snapshot.file(&node_output(self.name, K3S_DROP_INS))?;
        Some(text::decode(bytes).ok()?.into_owned())
    }

    fn missing_config_files(&self) -> Vec<String> {
        let listing = self.drop_in_listing();
        let mut missing = Vec::new();
        match self.snapshot.presence(self.name, &self.config_file) {
            Presence::Unknown => missing.push(self.config_file.clone()),
            // A snapshot that was collected by hand gets this file together with the listing.
            Presence::AssumedAbsent if listing.is_none() => missing.push(self.config_file.clone()),
            _ => {}
        }
        let listing = listing.unwrap_or_default();
        let names = text::lines(&listing).map(|line| line.text);
        for name in names.filter(|name| is_drop_in_name(name)) {
            let path = format!("{}/{name}", self.drop_in_folder());
            let is_missing = match self.snapshot.presence(self.name, &path) {
                Presence::Present | Presence::Absent => false,
                // A simulation may have deleted the file.
                Presence::AssumedAbsent => !self.snapshot.is_predicted(),
                Presence::Unknown => true,
            };
            if is_missing {
                missing.push(path);
            }
        }
        missing
    }

    /// The subcommand that the unit runs: `server` or `agent`.
    pub(super) fn role(&self) -> Option<&str> {
        let mut words = self.command_line.iter().map(|word| word.text.as_str());
        let program = words.next()?.rsplit('/').next()?;
        let role = words.find(|word| ["server", "agent"].contains(word));
        role.filter(|_| program.starts_with("k3s"))
    }

    pub(super) fn variable(&self, name: &str) -> Option<Entry> {
        let word = self.service.variable(name);
        word.filter(|word| !word.text.is_empty()).map(Entry::from)
    }

    /// The values that the unit's command line gives a flag. A flag without a value gives "true".
    fn flags(&self, name: &str) -> Vec<Entry> {
        let mut entries = Vec::new();
        let mut words = self.command_line.iter().peekable();
        while let Some(word) = words.next() {
            let Some(flag) = word.text.strip_prefix('-') else {
                continue;
            };
            let flag = flag.trim_start_matches('-');
            let mut entry = Entry::from(word);
            let found_name = if let Some((found_name, value)) = flag.split_once('=') {
                entry.text = value.into();
                found_name
            } else {
                // The value of `--kubelet-arg` and the like may itself start with dashes.
                let is_value = |next: &&Word| flag.ends_with("-arg") || !next.text.starts_with('-');
                match words.next_if(is_value) {
                    Some(value) => entry = value.into(),
                    None => entry.text = "true".into(),
                }
                flag
            };
            if is_name_of(found_name, name) {
                entries.push(entry);
            }
        }
        entries
    }

    /// The entries that a setting has once all files and flags have been read.
    pub(super) fn list(&self, name: &str) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (path, mapping) in &self.config {
            for (key, value) in mapping.as_object().into_iter().flatten() {
                if is_name_of(key, name) {
                    entries.clear();
                } else if !key
                    .strip_suffix('+')
                    .is_some_and(|key| is_name_of(key, name))
                {
                    continue;
                }
                entries.extend(items(value).into_iter().map(|text| Entry {
                    text,
                    origin: Origin::Key {
                        path: path.clone(),
                        key: key.clone(),
                    },
                }));
            }
        }
        entries.extend(self.flags(name));
        entries
    }

    pub(super) fn value(&self, name: &str) -> Option<Entry> {
        self.list(name).pop().filter(|entry| !entry.text.is_empty())
    }

    pub(super) fn value_or_variable(&self, name: &str, variable: &str) -> Option<Entry> {
        self.value(name).or_else(|| self.variable(variable))
    }

    /// The entry that turns a switch on, if one does.
    pub(super) fn switch(&self, name: &str) -> Option<Entry> {
        let is_on = |entry: &Entry| {
            ["true", "t", "1", "yes", "on"].contains(&entry.text.to_lowercase().as_str())
        };
        self.value(name).filter(is_on)
    }

    /// The entries of a list such as `kubelet-arg` that pass this flag on.
    pub(super) fn passed_flags(&self, list: &str, flag: &str) -> Vec<Entry> {
        let mut entries = self.list(list);
        entries.retain(|entry| {
            let name = entry.text.split('=').next().unwrap_or_default();
            name.trim_matches(['-', '+']) == flag
        });
        entries
    }

    /// The words of the flags that k3s runs with, if its Node shows them. They include the settings
    /// from files.
    pub(super) fn running_arguments(&self) -> Result<Option<Vec<String>>> {
        let object = self.snapshot.get(&NODE.named("", self.name));
        let Some(object) =
            object.filter(|_| !self.snapshot.has_effect_not_shown(&restarted(self.name)))
        else {
            return Ok(None);
        };
        let annotations = object.view::<Node>()?.metadata.annotations;
        let words = |list: &String| list.split(['"', ',', ' ']).map(String::from).collect();
        Ok(annotations.get(ARGUMENTS_ANNOTATION).map(words))
    }

    pub(super) fn data_dir(&self) -> String {
        match self.value_or_variable("data-dir", "K3S_DATA_DIR") {
            Some(entry) => entry.text.trim_end_matches('/').into(),
            None => DEFAULT_DATA_DIR.into(),
        }
    }

    pub(super) fn server_ca_file(&self) -> String {
        format!("{}/server/tls/server-ca.crt", self.data_dir())
    }

    pub(super) fn api_port(&self) -> u16 {
        let port = self
            .value("https-listen-port")
            .and_then(|entry| entry.text.parse().ok());
        port.unwrap_or(DEFAULT_API_PORT)
    }

    pub(super) fn place_of(&self, entry: &Entry) -> Place {
        match &entry.origin {
            Origin::Key { path, key } => {
                Place::whole_file(node_file(self.name, path)).with_detail(key)
            }
            Origin::Unit(sources) => match sources.last() {
                Some(source) => Place::file(node_file(self.name, &source.path), source.line),
                None => self.config_place(),
            },
        }
    }

    pub(super) fn config_place(&self) -> Place {
        Place::whole_file(node_file(self.name, &self.config_file))
    }

    /// A server's ranges, or else the default.
    pub(super) fn ranges(&self, key: RangeKey) -> Result<Vec<RangeSetting>> {
        let mut settings = Vec::new();
        for entry in self.list(key.name) {
            let place = self.place_of(&entry);
            for text in entry.text.split(',').filter(|text| !text.trim().is_empty()) {
                let range = cidr::parse_with_host_bits(text).map_err(|error| {
                    let message = format!(
                        "{place}: {}: {error}. Correct it on the node, and capture again",
                        key.name
                    );
                    Error::new("setting-unclear", message)
                })?;
                settings.push(RangeSetting {
                    range: range.trunc(),
                    place: place.clone(),
                });
            }
        }
        if settings.is_empty() {
            settings.push(RangeSetting {
                range: self.default_range(key),
                place: self
                    .config_place()
                    .with_detail(format!("the default of {}", key.name)),
            });
        }
        Ok(settings)
    }

    /// The default is of the family of the node's first address.
    fn default_range(&self, key: RangeKey) -> IpNet {
        let node = self.snapshot.get(&NODE.named("", self.name));
        let view = node.and_then(|node| node.view::<Node>().ok());
        let is_ipv6 = view.is_some_and(|node| node.ips().first().is_some_and(|ip| ip.is_ipv6()));
        let default = if is_ipv6 {
            key.default_ipv6
        } else {
            key.default
        };
        default.parse().expect("the defaults are ranges")
    }

    /// The ranges of all servers.
    pub(super) fn ranges_of_servers(
        snapshot: &Snapshot,
        key: RangeKey,
    ) -> Result<Vec<RangeSetting>> {
        let mut settings = Vec::new();
        for server in Host::servers(snapshot)? {
            settings.extend(server.ranges(key)?);
        }
        Ok(settings)
    }

    pub(super) fn distinct_ranges(servers: &[Self], key: RangeKey) -> Result<BTreeSet<IpNet>> {
        let mut ranges = BTreeSet::new();
        for server in servers {
            ranges.extend(server.ranges(key)?.iter().map(|setting| setting.range));
        }
        Ok(ranges)
    }
}

fn is_name_of(written: &str, name: &str) -> bool {
    written == name || SHORT_NAMES.contains(&(name, written))
}

fn is_drop_in_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    !name.contains('/') && (name.ends_with(".yaml") || name.ends_with(".yml"))
}

/// A key's value as k3s passes it on: one text for each entry of a list, or else one text.
fn items(value: &Value) -> Vec<String> {
    match value {
        Value::Array(entries) => entries.iter().flat_map(items).collect(),
        Value::String(text) => vec![text.trim().into()],
        Value::Null => Vec::new(),
        other => vec![other.to_string()],
    }
}
