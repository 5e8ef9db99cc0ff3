//! kubeadm: where a cluster keeps its ranges. An upgrade writes the manifests anew from `kubeadm-config`.

use ipnet::IpNet;
use serde_json::Value;

use crate::cidr;
use crate::error::{Error, Result};
use crate::manifest::{self, FieldPath};
use crate::plan::{Action, FieldEdit, FieldEdits, Place, Target};
use crate::snapshot::views::{CONFIG_MAP, DAEMON_SET, Described, NODE};
use crate::snapshot::{ObjectRef, Snapshot, node_file};

pub(crate) const API_SERVER: &str = "kube-apiserver";
pub(crate) const CONTROLLER_MANAGER: &str = "kube-controller-manager";
pub(crate) const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
/// Files of the kubelet's flags, each with its variable.
pub(crate) const KUBELET_FLAGS: [(&str, &str); 3] = [
    ("/var/lib/kubelet/kubeadm-flags.env", "KUBELET_KUBEADM_ARGS"),
    ("/etc/default/kubelet", "KUBELET_EXTRA_ARGS"),
    ("/etc/sysconfig/kubelet", "KUBELET_EXTRA_ARGS"),
];
/// Files that often name a range, beside those that kubeadm writes.
pub(crate) const OTHER_FILES: [&str; 4] = [
    "/etc/environment",
    "/etc/systemd/system/containerd.service.d/http-proxy.conf",
    "/etc/iptables/rules.v4",
    "/etc/ufw/user.rules",
];

pub(crate) fn manifest_path(component: &str) -> String {
    format!("/etc/kubernetes/manifests/{component}.yaml")
}

pub(crate) fn control_planes(snapshot: &Snapshot) -> Result<Vec<&str>> {
    let mut names = Vec::new();
    for object in snapshot.all(NODE) {
        let labels = object.view::<Described>()?.metadata.labels;
        let has = |role: &&str| labels.contains_key(&format!("node-role.kubernetes.io/{role}"));
        let has_manifest = snapshot
            .file(&node_file(&object.id.name, &manifest_path(API_SERVER)))
            .is_some();
        names.extend(
            (["control-plane", "master"].iter().any(has) || has_manifest)
                .then_some(&*object.id.name),
        );
    }
    Ok(names)
}

/// A YAML or JSON document of settings.
#[derive(Clone)]
pub(crate) enum Home {
    Map(ObjectRef, &'static str),
    /// On a node.
    File(String, String),
}

/// A field, and what is to become of its value.
pub(crate) type Change<'c> = (FieldPath, &'c dyn Fn(&Value) -> Value);

impl Home {
    fn system(name: &str, key: &'static str) -> Self {
        Self::Map(CONFIG_MAP.named("kube-system", name), key)
    }

    pub(crate) fn cluster() -> Self {
        Self::system("kubeadm-config", "ClusterConfiguration")
    }

    pub(crate) fn proxy() -> Self {
        Self::system("kube-proxy", "config.conf")
    }

    /// Before 1.24, the name ends in the version.
    pub(crate) fn kubelets(snapshot: &Snapshot) -> impl Iterator<Item = Self> {
        let maps = snapshot.all(CONFIG_MAP).map(|map| &map.id);
        maps.filter(|id| id.namespace == "kube-system" && id.name.starts_with("kubelet-config"))
            .map(|id| Self::Map(id.clone(), "kubelet"))
    }

    pub(crate) fn flannel(snapshot: &Snapshot) -> Option<Self> {
        const KEY: &str = "net-conf.json";
        let agent = snapshot.get(flannel_agent(snapshot)?)?;
        let value: Value = agent.read().unwrap_or_default();
        let volumes = value["spec"]["template"]["spec"]["volumes"]
            .as_array()
            .into_iter()
            .flatten();
        let named = |name: &str| CONFIG_MAP.named(&agent.id.namespace, name);
        let mut mounted = volumes
            .filter_map(|volume| snapshot.get(&named(volume["configMap"]["name"].as_str()?)));
        Some(Self::Map(
            mounted
                .find(|map| map.may_contain(KEY))
                .map_or(named("kube-flannel-cfg"), |map| map.id.clone()),
            KEY,
        ))
    }

    pub(crate) fn manifest(node: &str, component: &str) -> Self {
        Self::File(node.into(), manifest_path(component))
    }

    pub(crate) fn place(&self) -> Place {
        match self {
            Self::Map(id, _) => Place::object(id),
            Self::File(node, path) => Place::file(node_file(node, path), None),
        }
    }

    /// `null` if it is not there.
    pub(crate) fn read(&self, snapshot: &Snapshot) -> Result<Value> {
        let read = match self {
            Self::File(node, path) => {
                snapshot.read_node_file(node, path, manifest::read_mapping)?
            }
            Self::Map(id, key) => {
                let Some(object) = snapshot.get(id) else {
                    return Ok(Value::Null);
                };
                let text = object.read::<Value>()?["data"][key].clone();
                text.as_str()
                    .map(manifest::read_mapping)
                    .transpose()
                    .map_err(|error| object.about(&error))?
            }
        };
        Ok(read.flatten().unwrap_or_default())
    }

    /// The ranges that these fields name.
    pub(crate) fn ranges(
        &self,
        snapshot: &Snapshot,
        fields: &[FieldPath],
    ) -> Result<Vec<(IpNet, Place)>> {
        let (document, mut found) = (self.read(snapshot)?, Vec::new());
        for (field, text) in fields
            .iter()
            .filter_map(|field| Some((field, field.get(&document)?.as_str()?)))
        {
            let unclear = |why: String| {
                Error::new(
                    "setting-unclear",
                    format!(
                        "{}, {field}: {why}. Mend it in the cluster, and capture again",
                        self.place()
                    ),
                )
            };
            let value = match text.split_once('=') {
                None if text.starts_with("--") => {
                    return Err(unclear(
                        "write the flag and its value as one entry, with =".into(),
                    ));
                }
                flag => flag.map_or(text, |(_, value)| value),
            };
            for typed in value.split(',').filter(|typed| !typed.trim().is_empty()) {
                let range = cidr::parse_with_host_bits(typed)
                    .map_err(|error| unclear(error.to_string()))?;
                found.push((range.trunc(), self.place().with(field)));
            }
        }
        Ok(found)
    }

    /// What these changes come to, for those of the fields that are there.
    pub(crate) fn field_edits(
        &self,
        snapshot: &Snapshot,
        changes: &[Change<'_>],
    ) -> Result<Vec<FieldEdit>> {
        let document = self.read(snapshot)?;
        let fields = changes.iter().filter_map(|(field, change)| {
            let (before, field) = (field.get(&document)?, field.clone());
            let after = Some(change(before)).filter(|after| after != before)?;
            Some(FieldEdit {
                field,
                before: Some(before.clone()),
                after: Some(after),
                new_parents: 0,
            })
        });
        Ok(fields.collect())
    }

    /// The one edit that makes these changes, to those of the fields that are there.
    pub(crate) fn edit(
        &self,
        snapshot: &Snapshot,
        changes: &[Change<'_>],
    ) -> Result<Option<Action>> {
        Ok(self.action(snapshot, self.field_edits(snapshot, changes)?))
    }

    /// The one edit after which the document says `wanted`.
    pub(crate) fn edit_to(&self, snapshot: &Snapshot, wanted: &Value) -> Result<Option<Action>> {
        Ok(self.action(
            snapshot,
            FieldEdits::between(&self.read(snapshot)?, wanted).fields,
        ))
    }

    pub(crate) fn action(&self, snapshot: &Snapshot, fields: Vec<FieldEdit>) -> Option<Action> {
        match self {
            _ if fields.is_empty() => None,
            Self::File(node, path) => Some(Action::EditFields {
                node: node.clone(),
                path: path.clone(),
                edits: FieldEdits {
                    within: None,
                    fields,
                },
            }),
            Self::Map(id, key) => snapshot.get(id).map(|object| Action::SetFields {
                target: Target::of(object),
                edits: FieldEdits {
                    within: Some(FieldPath::of("data").key(key)),
                    fields,
                },
            }),
        }
    }
}

pub(crate) fn flannel_agent(snapshot: &Snapshot) -> Option<&ObjectRef> {
    snapshot
        .all(DAEMON_SET)
        .map(|object| &object.id)
        .find(|id| id.name == "kube-flannel-ds")
}

fn container(component: &str) -> FieldPath {
    FieldPath::of("spec.containers").named(component)
}

/// Where a static pod may have a flag.
pub(crate) fn flag(component: &str, name: &str) -> Vec<FieldPath> {
    ["command", "args"]
        .map(|list| container(component).key(list).flag(name))
        .into()
}

/// A flag's value. One that stands alone is true.
pub(crate) fn flag_value<'v>(manifest: &'v Value, component: &str, name: &str) -> Option<&'v str> {
    let entry = flag(component, name)
        .iter()
        .rev()
        .find_map(|field| field.get(manifest)?.as_str())?;
    Some(entry.split_once('=').map_or("true", |(_, value)| value))
}

/// A static pod's whole command line, with a word on each line.
pub(crate) fn arguments(manifest: &Value, component: &str) -> String {
    let lists = ["command", "args"]
        .into_iter()
        .filter_map(|list| container(component).key(list).get(manifest)?.as_array());
    lists
        .flatten()
        .filter_map(Value::as_str)
        .map(|word| word.replace(' ', "") + "\n")
        .collect()
}

pub(crate) fn image_tag<'v>(manifest: &'v Value, component: &str) -> Option<&'v str> {
    let image = container(component).key("image").get(manifest)?.as_str()?;
    Some(image.split('@').next()?.rsplit_once(':')?.1)
}

/// kubeadm copies these from its own environment into the manifests.
pub(crate) fn no_proxy(component: &str) -> Vec<FieldPath> {
    ["NO_PROXY", "no_proxy"]
        .map(|name| container(component).key("env").named(name).key("value"))
        .into()
}

/// Where the ClusterConfiguration may give a component a flag: in a mapping until v1beta3, and in a list since.
pub(crate) fn extra(part: &str, name: &str) -> Vec<FieldPath> {
    let all = FieldPath::of(part).key("extraArgs");
    vec![all.clone().key(name), all.named(name).key("value")]
}

pub(crate) fn pod_fields() -> Vec<FieldPath> {
    [
        vec![FieldPath::of("networking.podSubnet")],
        extra("controllerManager", "cluster-cidr"),
    ]
    .concat()
}

pub(crate) const SERVICE_FLAG: &str = "service-cluster-ip-range";

pub(crate) fn service_fields() -> Vec<FieldPath> {
    let own = vec![FieldPath::of("networking.serviceSubnet")];
    [
        own,
        extra("apiServer", SERVICE_FLAG),
        extra("controllerManager", SERVICE_FLAG),
    ]
    .concat()
}

pub(crate) fn flannel_fields() -> Vec<FieldPath> {
    ["Network", "IPv6Network"].map(FieldPath::of).into()
}

pub(crate) fn pod_ranges(snapshot: &Snapshot) -> Result<Vec<(IpNet, Place)>> {
    let mut homes = vec![
        (Home::cluster(), pod_fields()),
        (Home::proxy(), vec![FieldPath::of("clusterCIDR")]),
    ];
    homes.extend(Home::flannel(snapshot).map(|home| (home, flannel_fields())));
    let managers = control_planes(snapshot)?
        .into_iter()
        .map(|node| Home::manifest(node, CONTROLLER_MANAGER));
    homes.extend(managers.map(|home| (home, flag(CONTROLLER_MANAGER, "cluster-cidr"))));
    all_ranges(snapshot, &homes)
}

pub(crate) fn service_ranges(snapshot: &Snapshot) -> Result<Vec<(IpNet, Place)>> {
    let mut homes = Vec::new();
    for node in control_planes(snapshot)? {
        homes.extend(
            [API_SERVER, CONTROLLER_MANAGER]
                .map(|own| (Home::manifest(node, own), flag(own, SERVICE_FLAG))),
        );
    }
    homes.push((Home::cluster(), service_fields()));
    all_ranges(snapshot, &homes)
}

fn all_ranges(
    snapshot: &Snapshot,
    homes: &[(Home, Vec<FieldPath>)],
) -> Result<Vec<(IpNet, Place)>> {
    Ok(homes
        .iter()
        .map(|(home, fields)| home.ranges(snapshot, fields))
        .collect::<Result<Vec<_>>>()?
        .concat())
}

/// Whether a copy of a static pod's manifest or of the kubelet's settings has the part that kubeadm writes after the
/// ranges. Half a YAML file is still YAML.
pub(crate) fn is_whole(snapshot: &Snapshot, node: &str, path: &str) -> Result<bool> {
    match [API_SERVER, CONTROLLER_MANAGER]
        .into_iter()
        .find(|component| manifest_path(component) == path)
    {
        Some(component) => Ok(container(component)
            .get(&Home::manifest(node, component).read(snapshot)?)
            .is_some()),
        None => Ok(snapshot
            .read_node_file(node, path, |text| Ok(text.contains("KubeletConfiguration")))?
            == Some(true)),
    }
}
