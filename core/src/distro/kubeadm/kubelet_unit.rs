//! Finds kubelet flags that are set in its systemd unit, where a plan does not edit them.
//!
//! Kubespray, for example, sets `--hostname-override` and `--config` in an environment file of its
//! own. A renamed host would then come back under its old name, and an edit of kubeadm's
//! `config.yaml` would have no effect.

use std::collections::BTreeSet;

use super::config::KUBELET_CONFIG_FILE;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::snapshot::{KUBELET_UNIT_FLAGS, Snapshot, node_output};
use crate::text;

const KUBESPRAY_CONFIG_FILE: &str = "/etc/kubernetes/kubelet-config.yaml";

/// Prints `--config`, `--hostname-override`, `--cluster-dns` and `--node-ip` wherever the unit, its
/// drop-ins or its environment files have them. It skips the three environment files that a plan reads
/// anyway. Nothing else is printed, since the files may hold a proxy's password.
const PRINT_FLAGS: &str = r#"unit=$(systemctl cat kubelet.service) || exit
{
  printf '%s\n' "$unit"
  printf '%s\n' "$unit" | sed -n 's/^EnvironmentFile=-\{0,1\}//p' | while read -r file; do
    case $file in
    /var/lib/kubelet/kubeadm-flags.env | /etc/default/kubelet | /etc/sysconfig/kubelet) ;;
    *) cat "$file" 2>/dev/null; echo ;;
    esac
  done
} | grep -v '^ *[#;]' | grep -oE -e "--(config|hostname-override|cluster-dns|node-ip)[= ][^ \"']*" || true"#;

pub(super) fn request_inputs(inputs: &mut Inputs<'_>, node: &str) {
    let command = ["sh", "-c", PRINT_FLAGS];
    inputs.request_output(Importance::Optional, node, KUBELET_UNIT_FLAGS, &command);
}

/// The flags that one node's unit sets. They are all unset if the snapshot lacks the output of
/// [`PRINT_FLAGS`].
#[derive(Default)]
struct UnitFlags {
    /// The last `--config`, unless that is kubeadm's file.
    other_config: Option<String>,
    sets_name: bool,
    sets_dns: bool,
}

impl UnitFlags {
    fn read(snapshot: &Snapshot, node: &str) -> Result<Self> {
        let path = node_output(node, KUBELET_UNIT_FLAGS);
        let bytes = snapshot.file(&path).unwrap_or_default();
        let output = text::decode(bytes).map_err(|error| error.in_file(&path))?;
        let mut flags = Self::default();
        for line in output.split(['\r', '\n']) {
            match line.trim().split_once(['=', ' ']) {
                Some(("--config", KUBELET_CONFIG_FILE)) => flags.other_config = None,
                Some(("--config", file)) => flags.other_config = Some(file.to_owned()),
                Some(("--hostname-override", _)) => flags.sets_name = true,
                Some(("--cluster-dns", _)) => flags.sets_dns = true,
                _ => {}
            }
        }
        Ok(flags)
    }
}

fn place(node: &str, flag: &str) -> Place {
    Place::whole_file(node_output(node, KUBELET_UNIT_FLAGS)).with_detail(flag)
}

fn settings_elsewhere(places: Vec<Place>) -> Option<Finding> {
    let message = format!(
        "These kubelets do not take all their settings from {KUBELET_CONFIG_FILE}, which is the \
         file that the plan would write. Kubespray sets kubelets up like this."
    );
    let remedy = "Use the tool that set the cluster up. `systemctl cat kubelet` shows where each \
        flag comes from.";
    Finding::new(Code::Unsupported, message, remedy).if_found_at(places)
}

/// The blocker for a flag that the plan must set, and that the kubelet's unit would override.
pub(super) fn check_flag_is_free(snapshot: &Snapshot, node: &str, flag: &str) -> Option<Finding> {
    let option = format!("--{flag}");
    let output = snapshot.file(&node_output(node, KUBELET_UNIT_FLAGS))?;
    memchr::memmem::find(output, option.as_bytes())?;
    let message =
        format!("The kubelet's systemd unit sets {option}, and the plan does not edit the unit.");
    let remedy = "Find the flag with `systemctl cat kubelet`, and move it to KUBELET_EXTRA_ARGS in \
        /etc/default/kubelet. Run `systemctl daemon-reload`, and capture again.";
    Some(Finding::new(Code::Unsupported, message, remedy).at([place(node, &option)]))
}

/// The blockers for a host that is to join the cluster.
pub(super) fn check_join(snapshot: &Snapshot, node: &str) -> Result<Vec<Finding>> {
    let flags = UnitFlags::read(snapshot, node)?;
    let mut findings = Vec::new();
    if let Some(file) = flags.other_config {
        findings.extend(settings_elsewhere(vec![place(
            node,
            &format!("--config={file}"),
        )]));
    }
    if flags.sets_name {
        let message = "The kubelet's systemd unit gives it a name, which would override the name \
            under which it joins.";
        let remedy = "Find --hostname-override with `systemctl cat kubelet`, and remove it. Run \
            `systemctl daemon-reload`, but do not restart the kubelet.";
        findings.push(
            Finding::new(Code::NameFixed, message, remedy).at([place(node, "--hostname-override")]),
        );
    }
    Ok(findings)
}

/// Reports the kubelets that would ignore the plan's edit of their configuration file, and warns if
/// Kubespray would revert the move. `edited_files` has a node's name and a path for each file that
/// the plan edits.
pub(super) fn check_edits(
    snapshot: &Snapshot,
    edited_files: &BTreeSet<(&str, &str)>,
) -> Result<Vec<Finding>> {
    let mut ignoring_edit = Vec::new();
    let mut under_kubespray = None;
    for &(node, path) in edited_files {
        let flags = UnitFlags::read(snapshot, node)?;
        if let Some(file) = &flags.other_config {
            let config = place(node, &format!("--config={file}"));
            if file == KUBESPRAY_CONFIG_FILE {
                under_kubespray.get_or_insert(config.clone());
            }
            if path == KUBELET_CONFIG_FILE {
                ignoring_edit.push(config);
            }
        }
        if flags.sets_dns && path == KUBELET_CONFIG_FILE {
            ignoring_edit.push(place(node, "--cluster-dns"));
        }
    }
    let mut findings = Vec::from_iter(settings_elsewhere(ignoring_edit));
    let message = "Kubespray has set this cluster up. Its next run writes the ranges from its \
        inventory again.";
    let remedy = "Put the new ranges in kube_pods_subnet and kube_service_addresses before \
        Kubespray runs again.";
    findings.extend(Finding::new(Code::OwnerReverts, message, remedy).if_found_at(under_kubespray));
    Ok(findings)
}
