//! The manifests that k3s and RKE2 apply from a folder on each server.
//!
//! k3s writes its packaged ones anew at each start, so an edit there is lost. A `.skip` file beside one keeps
//! the objects as they are. Servers do not share the folder.

use super::source::{Form, Source};
use super::{Case, Custody};
use crate::error::Result;
use crate::plan::{Action, Code, Finding, Place, Step};
use crate::snapshot::views::{Described, Metadata};
use crate::snapshot::{Object, node_file};
use crate::text::short_list;

const FOLDER: &str = "/var/lib/rancher/k3s/server/manifests";
/// The packaged manifests that hold workloads: each one's Addon, its folder, and what it is.
const PACKAGED: [(&str, &str, &str); 3] = [
    (
        "coredns",
        "",
        "CoreDNS: its image, its Corefile and its rights",
    ),
    (
        "local-storage",
        "",
        "the local-path provisioner: its image, its settings and its StorageClass",
    ),
    (
        "metrics-server-deployment",
        "metrics-server/",
        "the Deployment of metrics-server, with its image",
    ),
];

/// The name of the Addon, which is that of its file.
fn addon(metadata: &Metadata) -> Option<&str> {
    let annotation = |key: &str| {
        metadata
            .annotations
            .get(&format!("objectset.rio.cattle.io/{key}"))
    };
    annotation("owner-gvk")
        .filter(|gvk| *gvk == "k3s.cattle.io/v1, Kind=Addon")
        .and(annotation("owner-name"))
        .map(String::as_str)
}

/// A manifest of the user's own.
pub(super) fn source(_: &mut Case<'_>, object: &Object) -> Result<Option<Source>> {
    Ok(
        addon(&object.view::<Described>()?.metadata).map(|name| Source {
            name: format!("the servers' manifest {name}"),
            when: "when a server starts, or that file changes".into(),
            place: "in that file, under server/manifests on each server".into(),
            form: Form::Manifest,
        }),
    )
}

pub(super) fn claim(case: &mut Case<'_>) -> Result<Option<Custody>> {
    let packaged = PACKAGED
        .iter()
        .find(|(name, ..)| addon(&case.metadata) == Some(name));
    let Some((name, folder, frozen)) = packaged else {
        return Ok(None);
    };
    let path = format!("{FOLDER}/{folder}{name}.yaml");
    let skip = format!("{path}.skip");
    let (servers, unseen) = case.hosts(&["control-plane", "master"], &[&path, &skip])?;
    let has = |node: &str, path: &str| case.snapshot.file(&node_file(node, path)).is_some();
    let (servers, lacking): (Vec<&str>, Vec<&str>) =
        servers.into_iter().partition(|node| has(node, &path));
    let mut custody = Custody::of("k3s");
    let open: Vec<&str> = servers
        .iter()
        .copied()
        .filter(|node| !has(node, &skip))
        .collect();
    for &node in &open {
        let action = Action::WriteFile {
            node: node.into(),
            path: skip.clone(),
            before: None,
            after: Some(String::new()),
        };
        custody.push(Step::new(
            "skip-manifest",
            "Each server applies its packaged manifest when it starts, unless this file is there.",
            action,
        ));
    }
    if !open.is_empty() {
        custody.changes.push(format!(
            "{name}.yaml.skip is made on {}. The packaged file stays as it is.",
            short_list(&open)
        ));
        let message = format!("With {name}.yaml.skip, upgrades of k3s no longer update {frozen}.");
        let remedy = format!(
            "Keep that up to date yourself. To hand it back, remove the file on each server and restart k3s. Give each new server {skip} before it first starts."
        );
        custody
            .findings
            .push(Finding::new(Code::AddonFrozen, message, remedy));
    }
    let exposed = [unseen, lacking].concat();
    if exposed.is_empty() && !servers.is_empty() {
        custody
            .survives
            .push("A restart or an upgrade of k3s.".into());
        custody.lost_to.push(format!(
            "A new server that starts without {name}.yaml.skip."
        ));
        return Ok(Some(custody));
    }
    let which = if exposed.is_empty() {
        "a server".to_owned()
    } else {
        short_list(&exposed)
    };
    let message = format!(
        "The snapshot does not show {path} on {which}, so the plan makes no .skip file there. The next start of k3s reverts the edit, or only its tolerations, which leaves pods Pending."
    );
    let remedy = format!(
        "Let the targets reach each server, or run this, and plan again. With another data-dir, make {name}.yaml.skip there yourself."
    );
    custody
        .lost_to
        .push(format!("The next start of k3s on {which}."));
    custody.loss = Some(
        Finding::new(Code::OwnerReverts, message, remedy)
            .at([Place::object(&case.wish.object.id)])
            .with_commands_for(&case.needs),
    );
    Ok(Some(custody))
}
