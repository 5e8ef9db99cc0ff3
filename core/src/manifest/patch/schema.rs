//! Which lists of the built-in kinds merge, and by which key. Any other list is replaced.

/// The fields of a type that are, or lead to, lists that merge.
#[derive(Clone, Copy)]
pub(super) struct Schema(&'static [(&'static str, Field)]);

#[derive(Clone, Copy)]
pub(super) enum Field {
    Nested(Schema),
    /// A list of mappings that merge by this key.
    ByKey(&'static str, Schema),
    /// A list of scalars that merges as a set.
    Set,
}

use Field::{ByKey, Nested, Set};

pub(super) const NONE: Schema = Schema(&[]);

const fn by(key: &'static str) -> Field {
    ByKey(key, NONE)
}

const METADATA: (&str, Field) = (
    "metadata",
    Nested(Schema(&[
        ("finalizers", Set),
        ("ownerReferences", by("uid")),
    ])),
);
const CONDITIONS: (&str, Field) = ("conditions", by("type"));
const STATUS: (&str, Field) = ("status", Nested(Schema(&[CONDITIONS])));

const CONTAINERS: Field = ByKey(
    "name",
    Schema(&[
        ("env", by("name")),
        ("ports", by("containerPort")),
        ("volumeMounts", by("mountPath")),
        ("volumeDevices", by("devicePath")),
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
    ("imagePullSecrets", by("name")),
    ("hostAliases", by("ip")),
    ("topologySpreadConstraints", by("topologyKey")),
    ("schedulingGates", by("name")),
    ("resourceClaims", by("name")),
]);
const POD_STATUS: Schema = Schema(&[
    CONDITIONS,
    ("podIPs", by("ip")),
    ("hostIPs", by("ip")),
    ("resourceClaimStatuses", by("name")),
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
    ("spec", Nested(Schema(&[("ports", by("port"))]))),
    STATUS,
]);
const NODE_STATUS: Schema = Schema(&[CONDITIONS, ("addresses", by("type"))]);
const NODE: Schema = Schema(&[
    METADATA,
    ("spec", Nested(Schema(&[("podCIDRs", Set)]))),
    ("status", Nested(NODE_STATUS)),
]);

/// A kind of another group, such as Knative's Service, only shares the name.
pub(super) fn of(api_version: Option<&str>, kind: Option<&str>) -> Schema {
    let (groups, schema): (&[&str], _) = match kind.unwrap_or_default() {
        "Pod" => (&[""], POD),
        "PodTemplate" => (&[""], POD_TEMPLATE),
        "ReplicationController" => (&[""], WORKLOAD),
        "Service" => (&[""], SERVICE),
        "Node" => (&[""], NODE),
        "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet" => {
            (&["apps", "extensions"], WORKLOAD)
        }
        "Job" => (&["batch"], WORKLOAD),
        "CronJob" => (&["batch"], CRON_JOB),
        _ => return NONE,
    };
    let group = api_version.map(|version| version.split_once('/').map_or("", |(group, _)| group));
    if group.is_none_or(|group| groups.contains(&group)) {
        schema
    } else {
        NONE
    }
}

impl Schema {
    pub(super) fn field(self, name: &str) -> Field {
        self.0
            .iter()
            .find(|(own, _)| *own == name)
            .map_or(Nested(NONE), |(_, field)| *field)
    }
}
