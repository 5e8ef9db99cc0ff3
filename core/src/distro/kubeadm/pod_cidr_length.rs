//! The controller manager's flags for the prefix length of the podCIDRs that it allocates.

use ipnet::IpNet;
use serde_json::Value;

use super::config;
use super::pod_range::RANGE_FLAG;
use super::static_pod::CONTROLLER_MANAGER;
use crate::cidr;
use crate::field_edits::FieldEdit;
use crate::manifest::FieldPath;

/// Only a controller manager with one range accepts this flag, and then not beside the others.
const SINGLE_STACK_FLAG: &str = "node-cidr-mask-size";
const IPV4_FLAG: &str = "node-cidr-mask-size-ipv4";
const COMPONENT: &str = "controllerManager";

fn family_flag(range: IpNet) -> &'static str {
    match range {
        IpNet::V4(_) => IPV4_FLAG,
        IpNet::V6(_) => "node-cidr-mask-size-ipv6",
    }
}

/// The flag that counts for a range. `configured` is the list of the controller manager's ranges, and
/// `is_set` tells which flags there are.
fn flag_for(range: IpNet, configured: Option<&str>, is_set: impl Fn(&str) -> bool) -> &'static str {
    let mut mentions = cidr::scan(configured.unwrap_or_default());
    let is_dual_stack = mentions.any(|mention| !cidr::same_family(mention.range, range));
    if is_dual_stack || is_set(family_flag(range)) {
        family_flag(range)
    } else {
        SINGLE_STACK_FLAG
    }
}

fn flag_in_manifest(manifest: &Value, range: IpNet) -> &'static str {
    let value = |flag: &str| CONTROLLER_MANAGER.flag_value(manifest, flag);
    flag_for(range, value(RANGE_FLAG), |flag| value(flag).is_some())
}

/// The length that a controller manager's manifest sets.
pub(super) fn in_manifest(manifest: &Value, range: IpNet) -> Option<u8> {
    let flag = flag_in_manifest(manifest, range);
    CONTROLLER_MANAGER.flag_value(manifest, flag)?.parse().ok()
}

/// The edit of a controller manager's manifest, unless it already gives this length.
pub(super) fn manifest_edit(manifest: &Value, range: IpNet, length: u8) -> Option<FieldEdit> {
    let present = in_manifest(manifest, range).unwrap_or(cidr::default_pod_cidr_length(range));
    let flag = flag_in_manifest(manifest, range);
    (present != length).then(|| CONTROLLER_MANAGER.set_flag(manifest, flag, &length.to_string()))
}

/// The edit of the ClusterConfiguration, unless it already gives this length.
pub(super) fn stored_edit(configuration: &Value, range: IpNet, length: u8) -> Option<FieldEdit> {
    let value = |flag: &str| config::extra_arg_value(configuration, COMPONENT, flag);
    let pod_subnet = configuration["networking"]["podSubnet"].as_str();
    let flag = flag_for(range, pod_subnet, |flag| value(flag).is_some());
    let present = value(flag).and_then(|text| text.parse().ok());
    let is_right = present.unwrap_or(cidr::default_pod_cidr_length(range)) == length;
    let needs_edit = configuration.is_object() && !is_right;
    needs_edit.then(|| config::set_extra_arg(configuration, COMPONENT, flag, length.to_string()))
}

/// The edits of a manifest that rename the single-stack flag, before a second range is added.
pub(super) fn rename_in_manifest(manifest: &Value) -> Vec<FieldEdit> {
    let Some(length) = CONTROLLER_MANAGER.flag_value(manifest, SINGLE_STACK_FLAG) else {
        return Vec::new();
    };
    let mut edits = removals(manifest, CONTROLLER_MANAGER.flag_paths(SINGLE_STACK_FLAG));
    edits.push(CONTROLLER_MANAGER.set_flag(manifest, IPV4_FLAG, length));
    edits
}

/// Like [`rename_in_manifest`], for the ClusterConfiguration.
pub(super) fn rename_stored(configuration: &Value) -> Vec<FieldEdit> {
    let Some(length) = config::extra_arg_value(configuration, COMPONENT, SINGLE_STACK_FLAG) else {
        return Vec::new();
    };
    let extra_args = FieldPath::of(COMPONENT).key("extraArgs");
    let entries = vec![
        extra_args.clone().key(SINGLE_STACK_FLAG),
        extra_args.named(SINGLE_STACK_FLAG),
    ];
    let mut edits = vec![config::set_extra_arg(
        configuration,
        COMPONENT,
        IPV4_FLAG,
        length.into(),
    )];
    edits.extend(removals(configuration, entries));
    edits
}

fn removals(document: &Value, fields: Vec<FieldPath>) -> Vec<FieldEdit> {
    let removal = |field: FieldPath| {
        Some(FieldEdit {
            before: Some(field.get(document)?.clone()),
            field,
            after: None,
            new_parents: 0,
        })
    };
    fields.into_iter().filter_map(removal).collect()
}
