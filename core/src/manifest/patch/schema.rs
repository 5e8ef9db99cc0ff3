//! Says which lists of the built-in kinds a strategic merge patch merges, and by which key.
//!
//! Every other list is replaced.

/// The fields of one API type that are merged lists, or that contain some.
#[derive(Clone, Copy)]
pub(super) struct Schema(&'static [(&'static str, Field)]);

#[derive(Clone, Copy)]
pub(super) enum Field {
    /// A field that is not a merged list. If it is a mapping, this is the schema of its fields.
    Nested(Schema),
    /// A list of mappings that are merged by this key, and the schema of its items.
    ByKey(&'static str, Schema),
    /// A list of scalars that is merged as a set.
    Set,
}

use Field::{ByKey, Nested, Set};

pub(super) const EMPTY: Schema = Schema(&[]);

/// A list that is merged by `key`, and whose items contain no merged lists.
const fn keyed_by(key: &'static str) -> Field {
    ByKey(key, EMPTY)
}

const METADATA: (&str, Field) = (
    "metadata",
    Nested(Schema(&[
        ("finalizers", Set),
        ("ownerReferences", keyed_by("uid")),
    ])),
);
const CONDITIONS: (&str, Field) = ("conditions", keyed_by("type"));
const STATUS: (&str, Field) = ("status", Nested(Schema(&[CONDITIONS])));

const CONTAINERS: Field = ByKey(
    "name",
    Schema(&[
        ("env", keyed_by("name")),
        ("ports", keyed_by("containerPort")),
        ("volumeMounts", keyed_by("mountPath")),
        ("volumeDevices", keyed_by("devicePath")),
    ]),
);
const VOLUME: Schema = Schema(&[(
    "ephemeral",
    Nested(Schema(&[(
        "volumeClaimTemplate",
        Nested(Schema(&[METADATA])),
    )])),
)]);
const POD_SPEC: Schema = Schema(&[
    ("containers", CONTAINERS),
    ("initContainers", CONTAINERS),
    ("ephemeralContainers", CONTAINERS),
    ("volumes", ByKey("name", VOLUME)),
    ("imagePullSecrets", keyed_by("name")),
    ("hostAliases", keyed_by("ip")),
    ("topologySpreadConstraints", keyed_by("topologyKey")),
    ("schedulingGates", keyed_by("name")),
    ("resourceClaims", keyed_by("name")),
]);
const POD_STATUS: Schema = Schema(&[
    CONDITIONS,
    ("podIPs", keyed_by("ip")),
    ("hostIPs", keyed_by("ip")),
    ("resourceClaimStatuses", keyed_by("name")),
]);
const POD: Schema = Schema(&[
    METADATA,
    ("spec", Nested(POD_SPEC)),
    ("status", Nested(POD_STATUS)),
]);
const POD_TEMPLATE: Schema = Schema(&[METADATA, ("template", Nested(POD))]);
const WORKLOAD: Schema = Schema(&[METADATA, ("spec", Nested(POD_TEMPLATE)), STATUS]);
const CRON_JOB: Schema = Schema(&[
    METADATA,
    ("spec", Nested(Schema(&[("jobTemplate", Nested(WORKLOAD))]))),
]);
const SERVICE: Schema = Schema(&[
    METADATA,
    ("spec", Nested(Schema(&[("ports", keyed_by("port"))]))),
    STATUS,
]);
const NODE_STATUS: Schema = Schema(&[CONDITIONS, ("addresses", keyed_by("type"))]);
const NODE: Schema = Schema(&[
    METADATA,
    ("spec", Nested(Schema(&[("podCIDRs", Set)]))),
    ("status", Nested(NODE_STATUS)),
]);

/// The schema of an object. It is empty for an unlisted kind, and for a kind of the same name from
/// another API group, such as Knative's Service.
pub(super) fn for_kind(api_version: Option<&str>, kind: Option<&str>) -> Schema {
    const CORE: &[&str] = &[""];
    const APPS: &[&str] = &["apps", "extensions"];
    const BATCH: &[&str] = &["batch"];

    let (groups, schema) = match kind.unwrap_or_default() {
        "Pod" => (CORE, POD),
        "PodTemplate" => (CORE, POD_TEMPLATE),
        "ReplicationController" => (CORE, WORKLOAD),
        "Service" => (CORE, SERVICE),
        "Node" => (CORE, NODE),
        "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet" => (APPS, WORKLOAD),
        "Job" => (BATCH, WORKLOAD),
        "CronJob" => (BATCH, CRON_JOB),
        _ => return EMPTY,
    };
    let Some(api_version) = api_version else {
        return schema;
    };
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    if groups.contains(&group) {
        schema
    } else {
        EMPTY
    }
}

impl Schema {
    pub(super) fn field(self, name: &str) -> Field {
        for &(field_name, field) in self.0 {
            if field_name == name {
                return field;
            }
        }
        Nested(EMPTY)
    }
}
