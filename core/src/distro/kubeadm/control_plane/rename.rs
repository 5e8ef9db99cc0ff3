//! Renames a control plane in place.
//!
//! It is never reset, so etcd keeps its members and its data, and the manifests keep whatever an
//! operator has added to them. The host gets certificates for the new name, and its kubelet restarts
//! under that name. The static pods' names end in the node's, so they all restart too.

use super::etcd::{self, Etcd};
use super::host::{Host, request_control_planes};
use super::host_change::{edit_manifest, restart_kubelet};
use super::servers;
use crate::action::Effect;
use crate::action::host::{HostMaintenance, IssueKubeletCertificate, KubeadmCertificate, NameEdit};
use crate::action::wait::{EtcdExpectation, FieldsChanged, Wait};
use crate::config_source::ConfigSource;
use crate::distro::kubeadm::config::KUBELET_CONFIG_FILE;
use crate::distro::kubeadm::host::check_serving_certificate;
use crate::distro::kubeadm::kubelet_flag;
use crate::distro::kubeadm::membership::delete_old_node;
use crate::distro::kubeadm::static_pod::{ETCD, KUBEADM_PODS};
use crate::distro::{MembershipSteps, RenamedNode};
use crate::error::Result;
use crate::field_edits::{FieldEdit, FieldEdits};
use crate::finding::{Code, Finding, Place};
use crate::hostfile::kubeconfigs::KUBELET_KUBECONFIG;
use crate::inputs::{Importance, Inputs};
use crate::plan::{Draft, Step};
use crate::snapshot::Snapshot;
use crate::snapshot::views::Node;

const TIMEOUT_MINUTES: u64 = 10;
/// Before 1.34, kubeadm cannot read a node's configuration without this annotation.
const CRI_SOCKET_ANNOTATION: &str = "kubeadm.alpha.kubernetes.io/cri-socket";

pub(in crate::distro::kubeadm) fn request_inputs(
    inputs: &mut Inputs<'_>,
    name: &str,
) -> Result<()> {
    let snapshot = inputs.snapshot;
    Host { snapshot, name }.request_inputs(inputs, Importance::Required)?;
    request_control_planes(inputs)
}

pub(in crate::distro::kubeadm) fn steps(
    snapshot: &Snapshot,
    renamed: &RenamedNode<'_>,
    draft: &mut Draft,
) -> Result<Option<MembershipSteps>> {
    let host = Host {
        snapshot,
        name: &renamed.object.id.name,
    };
    let new_name = renamed.new_name;
    let Some(etcd) = Etcd::require(snapshot, host.name, draft)? else {
        return Ok(None);
    };
    let member_name = host.flag(ETCD, "name")?.unwrap_or_default();
    // An earlier rename may have edited the flag, and etcd may not have restarted since.
    let Some(member) = etcd
        .status
        .labelled(&member_name)
        .or(etcd.status.labelled(host.name))
    else {
        draft.add_findings([etcd::not_a_member(host.name, &etcd)]);
        return Ok(None);
    };
    draft.add_findings(check_is_not_endpoint(host, renamed)?);
    draft.add_findings(check_serving_certificate(snapshot)?);

    let mut kubeadm = host.kubeadm_settings()?;
    kubeadm.node_name = new_name.into();
    let mut preflight = Vec::from_iter(etcd.check_restart(member, draft));
    preflight.push(host.back_up_files());
    for certificate in [
        KubeadmCertificate::Apiserver,
        KubeadmCertificate::EtcdServer,
        KubeadmCertificate::EtcdPeer,
    ] {
        preflight.extend(host.reissue(
            certificate,
            &NameEdit::adding(new_name),
            &kubeadm,
            draft,
        )?);
    }

    draft.add_findings(host.check_ca("ca")?);
    let old_certificate = host.certificate(KUBELET_KUBECONFIG)?;
    let issue = IssueKubeletCertificate {
        old_expiry: old_certificate
            .map(|certificate| certificate.expiry)
            .unwrap_or_default(),
        kubeadm,
        drops_serving_certificate: makes_own_serving_certificate(host)?,
    };
    let why = "A kubelet may act only for the Node that its certificate names.";
    let mut join = vec![Step::new(
        "issue-kubelet-certificate",
        why,
        HostMaintenance::new(host.name, issue),
    )];
    let why =
        "Without this flag, the kubelet would lose its identity if anything set the hostname back.";
    join.extend(kubelet_flag::set(
        host.snapshot,
        host.name,
        "hostname-override",
        new_name.into(),
        why,
        draft,
    )?);
    let mut new_member_name = member_name.as_str();
    if member_name == host.name {
        new_member_name = new_name;
        join.push(edit_manifest(host, ETCD, rename_member(host, new_name)?));
    }
    join.push(restart_kubelet(host));
    join.extend(wait_for_static_pods(host, new_name));

    let node: Node = renamed.object.view()?;
    let rename_kubelet = Effect::RenameKubelet {
        from: host.name.into(),
        to: new_name.into(),
        version: node.status.node_info.kubelet_version,
    };
    let healthy = EtcdExpectation::Healthy(new_member_name.into());
    let wait = etcd.wait(
        "await-member",
        "The member keeps its id and its data.",
        healthy,
    );
    join.push(wait.with_effects([rename_kubelet]));

    let mut annotations = node.metadata.annotations;
    annotations.retain(|key, _| key == CRI_SOCKET_ANNOTATION);
    draft.summary().restarts.push(format!(
        "The kubelet and every static pod restart on {}.",
        host.name
    ));
    Ok(Some(MembershipSteps {
        preflight,
        leave: vec![delete_old_node(
            renamed.object,
            "The kubelet registers a Node only when it starts.",
        )],
        join,
        is_in_place: true,
        annotations,
        ..MembershipSteps::default()
    }))
}

/// The blocker for a node whose name is the cluster's endpoint. The rename takes that name out of
/// the host's `/etc/hosts`.
fn check_is_not_endpoint(host: Host<'_>, renamed: &RenamedNode<'_>) -> Result<Option<Finding>> {
    let endpoints = servers::endpoints_in_config_maps(host.snapshot)?;
    if endpoints.iter().all(|endpoint| endpoint.host != host.name) {
        return Ok(None);
    }
    let message = format!(
        "The nodes reach the API by the name {}, which would no longer resolve.",
        host.name
    );
    let remedy = "Give the API a name of its own first, with SetApiEndpoint.";
    Ok(Some(
        Finding::new(Code::NameInUse, message, remedy).at([Place::object(&renamed.object.id)]),
    ))
}

/// Whether the kubelet would replace a serving certificate that is missing. It would not if its
/// settings name one.
fn makes_own_serving_certificate(host: Host<'_>) -> Result<bool> {
    let config = ConfigSource::file(host.name, KUBELET_CONFIG_FILE).read(host.snapshot)?;
    let is_configured = config["tlsCertFile"]
        .as_str()
        .is_some_and(|path| !path.is_empty());
    Ok(!is_configured
        && kubelet_flag::read(host.snapshot, host.name, "tls-cert-file")?
            .before
            .is_none())
}

fn rename_member(host: Host<'_>, new_name: &str) -> Result<Vec<FieldEdit>> {
    let manifest = host.manifest(ETCD)?;
    let mut edits = vec![ETCD.set_flag(&manifest, "name", new_name)];
    if let Some(members) = ETCD.flag_value(&manifest, "initial-cluster") {
        let renamed = members.split(',').map(|entry| match entry.split_once('=') {
            Some((name, url)) if name == host.name => format!("{new_name}={url}"),
            _ => entry.to_owned(),
        });
        edits.push(ETCD.set_flag(
            &manifest,
            "initial-cluster",
            &Vec::from_iter(renamed).join(","),
        ));
    }
    Ok(edits)
}

fn wait_for_static_pods(host: Host<'_>, new_name: &str) -> Vec<Step> {
    let pods = KUBEADM_PODS.into_iter().filter(|&pod| host.runs(pod));
    pods.map(|pod| {
        let ready = FieldsChanged {
            object: pod.mirror_pod(new_name),
            edits: FieldEdits::default(),
        };
        let why = "kubeadm reads a control plane's addresses from its mirror pods.";
        Step::new(
            &format!("await-{}", pod.name()),
            why,
            Wait::new(ready, TIMEOUT_MINUTES),
        )
    })
    .collect()
}
