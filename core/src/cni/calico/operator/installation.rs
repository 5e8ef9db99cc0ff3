//! Reads the operator's Installation: its version of Calico, and its entries for the pools.

use ipnet::IpNet;
use serde_json::Value;

use super::daemon_set;
use crate::action::{SetFields, Target};
use crate::cidr;
use crate::cni::image_version::{self, Release};
use crate::error::Result;
use crate::field_edits::{FieldEdit, FieldEdits};
use crate::finding::Place;
use crate::manifest::FieldPath;
use crate::snapshot::{Kind, ObjectRef, Snapshot};

pub(super) const INSTALLATION: Kind = Kind::new("operator.tigera.io/v1", "Installation");
pub(super) const API_SERVER: Kind = Kind::new("operator.tigera.io/v1", "APIServer");
const POOLS_FIELD: &str = "spec.calicoNetwork.ipPools";
/// From this release, which comes with operator 1.34, a controller keeps the pools equal to the
/// entries. Before it, they only give calico-node the range of a first pool.
const FIRST_WITH_POOL_CONTROLLER: Release = (3, 28);

pub(super) struct Installation {
    /// It is `null` if the snapshot has no Installation.
    pub value: Value,
    /// The release of Calico. Each release of the operator installs exactly one.
    pub release: Option<Release>,
}

impl Installation {
    pub(super) fn id() -> ObjectRef {
        INSTALLATION.named("", "default")
    }

    pub(super) fn place() -> Place {
        Place::object(&Self::id())
    }

    pub(super) fn read(snapshot: &Snapshot) -> Result<Self> {
        let value: Value = match snapshot.get(&Self::id()) {
            Some(object) => object.read()?,
            None => Value::Null,
        };
        let mut release = value["status"]["calicoVersion"]
            .as_str()
            .and_then(image_version::release_in);
        if let (None, Some(daemon_set)) = (release, snapshot.get(&daemon_set())) {
            release = image_version::of_daemon_set(daemon_set)?;
        }
        Ok(Self { value, release })
    }

    pub(super) fn has_pool_controller(&self) -> bool {
        self.release >= Some(FIRST_WITH_POOL_CONTROLLER)
    }

    pub(super) fn entries(&self) -> Vec<Value> {
        let list = FieldPath::of(POOLS_FIELD).get(&self.value);
        list.and_then(Value::as_array).cloned().unwrap_or_default()
    }

    pub(super) fn lists(&self, range: IpNet) -> bool {
        self.entries()
            .iter()
            .any(|entry| range_of(entry) == Some(range))
    }

    /// The action that gives the Installation these entries, unless it has them.
    pub(super) fn set_entries(&self, entries: Vec<Value>) -> Option<SetFields> {
        if entries == self.entries() {
            return None;
        }
        let edit = FieldEdit::set(FieldPath::of(POOLS_FIELD), &self.value, entries.into());
        Some(SetFields {
            target: Target::named(Self::id()),
            edits: FieldEdits {
                within: None,
                fields: vec![edit],
            },
        })
    }
}

pub(super) fn range_of(entry: &Value) -> Option<IpNet> {
    let range = cidr::parse_with_host_bits(entry["cidr"].as_str()?).ok()?;
    Some(range.trunc())
}
