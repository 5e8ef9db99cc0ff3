//! The ConfigMaps and files in which kubeadm keeps its settings.

use serde_json::{Value, json};

use crate::config_source::ConfigSource;
use crate::distro::node_setting::NodeSetting;
use crate::error::Result;
use crate::field_edits::FieldEdit;
use crate::manifest::FieldPath;
use crate::plan::{Draft, RollbackStep};
use crate::ranges::RangeReplacement;
use crate::ranges::family_suffix;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{CONFIG_MAP, NODE};

pub(super) const KUBELET_CONFIG_FILE: &str = "/var/lib/kubelet/config.yaml";
/// The kubelet's flags that kubeadm writes. A reset removes this file.
pub(crate) const KUBEADM_FLAGS_FILE: &str = "/var/lib/kubelet/kubeadm-flags.env";
/// The kubelet packages' files of extra flags. A reset keeps them, and they override kubeadm's.
pub(super) const EXTRA_FLAGS_FILES: [&str; 2] = ["/etc/default/kubelet", "/etc/sysconfig/kubelet"];

/// A file whose variable holds flags of the kubelet.
pub(super) struct FlagFile {
    pub path: &'static str,
    pub variable: &'static str,
}

pub(super) const KUBELET_FLAG_FILES: [FlagFile; 3] = [
    FlagFile {
        path: KUBEADM_FLAGS_FILE,
        variable: "KUBELET_KUBEADM_ARGS",
    },
    FlagFile {
        path: EXTRA_FLAGS_FILES[0],
        variable: "KUBELET_EXTRA_ARGS",
    },
    FlagFile {
        path: EXTRA_FLAGS_FILES[1],
        variable: "KUBELET_EXTRA_ARGS",
    },
];

pub(super) fn system_config_map(name: &str, key: &'static str) -> ConfigSource {
    ConfigSource::ConfigMap {
        id: CONFIG_MAP.named("kube-system", name),
        key,
    }
}

pub(super) fn cluster_configuration() -> ConfigSource {
    system_config_map("kubeadm-config", "ClusterConfiguration")
}

pub(super) fn kube_proxy() -> ConfigSource {
    system_config_map("kube-proxy", "config.conf")
}

/// The ConfigMap from which `kubeadm join` writes a kubelet's configuration file.
pub(super) fn kubelet_defaults() -> ConfigSource {
    system_config_map("kubelet-config", "kubelet")
}

/// Like [`kubelet_defaults`], plus the ConfigMaps from before 1.24, whose names end in a version.
pub(super) fn all_kubelet_defaults(snapshot: &Snapshot) -> Vec<ConfigSource> {
    let ids = snapshot.all(CONFIG_MAP).map(|object| &object.id);
    let kubelet_config_ids =
        ids.filter(|id| id.namespace == "kube-system" && id.name.starts_with("kubelet-config"));
    kubelet_config_ids
        .map(|id| system_config_map(&id.name, "kubelet"))
        .collect()
}

/// Where the ClusterConfiguration may give a component a flag. `extraArgs` is a mapping up to
/// v1beta3, and a list since.
pub(super) fn extra_arg(component: &str, flag: &str) -> Vec<FieldPath> {
    let extra_args = FieldPath::of(component).key("extraArgs");
    vec![
        extra_args.clone().key(flag),
        extra_args.named(flag).key("value"),
    ]
}

/// The value that the ClusterConfiguration gives one of a component's flags.
pub(super) fn extra_arg_value<'c>(
    configuration: &'c Value,
    component: &str,
    flag: &str,
) -> Option<&'c str> {
    let fields = extra_arg(component, flag);
    fields
        .iter()
        .find_map(|field| field.get(configuration)?.as_str())
}

/// The edit of the ClusterConfiguration that gives one of a component's flags a value.
pub(super) fn set_extra_arg(
    configuration: &Value,
    component: &str,
    flag: &str,
    value: String,
) -> FieldEdit {
    let mut fields = extra_arg(component, flag).into_iter();
    let present_field = fields.find(|field| field.get(configuration).is_some());
    let extra_args = FieldPath::of(component).key("extraArgs");
    let list_entry = json!({"name": flag, "value": value});
    let (field, value) = match (present_field, extra_args.get(configuration)) {
        (Some(field), _) => (field, value.into()),
        (None, Some(Value::Array(_))) => (extra_args.named(flag), list_entry),
        (None, Some(Value::Object(_))) => (extra_args.key(flag), value.into()),
        (None, _) if configuration["apiVersion"] == "kubeadm.k8s.io/v1beta3" => {
            (extra_args, json!({flag: value}))
        }
        (None, _) => (extra_args, json!([list_entry])),
    };
    FieldEdit {
        new_parents: usize::from(configuration.get(component).is_none()),
        ..FieldEdit::set(field, configuration, value)
    }
}

/// Sets the new ranges in these fields of the ClusterConfiguration.
pub(super) fn store_ranges(
    fields: Vec<FieldPath>,
    replacements: &[RangeReplacement],
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let action = cluster_configuration().edit(draft.state(), fields, |value| {
        RangeReplacement::rewrite_field(replacements, value)
    })?;
    let why = "An upgrade writes the static pods' manifests from this ConfigMap, and would undo \
        the change.";
    Ok(Vec::from_iter(draft.add_edit_if_any(
        "edit-kubeadm-config",
        why,
        action,
    )?))
}

/// Edits `NO_PROXY` in every node's `/etc/environment`.
pub(super) fn edit_environments(
    replacements: &[RangeReplacement],
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let why = "Programs that start from now on must reach the cluster without the HTTP proxy.";
    let mut undo = Vec::new();
    for node in draft.state().clone().all(NODE) {
        for replacement in replacements {
            let drops_comments = false;
            let action = NodeSetting::ENVIRONMENT.edit(
                draft.state(),
                &node.id.name,
                replacement,
                drops_comments,
            )?;
            let name = format!("edit-environment{}", family_suffix(replacement.new));
            undo.extend(draft.add_edit_if_any(&name, why, action)?);
        }
    }
    undo.reverse();
    Ok(undo)
}
