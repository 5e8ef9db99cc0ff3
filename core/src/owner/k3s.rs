//! Makes an edit last in an object that k3s applies from a folder on each server, which is its word
//! for a control plane node. The user's own manifests there are recognised on RKE2 too.
//!
//! k3s rewrites its packaged manifests whenever it starts, so an edit to one of them is lost. A
//! `.skip` file beside a manifest makes k3s leave its objects as they are. Servers do not share the
//! folder, so each of them needs the file.

use super::context::OwnerContext;
use super::external::{ExternalOwner, SnippetFormat};
use super::plan::OwnerPlan;
use crate::action::WriteFile;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::plan::Step;
use crate::snapshot::views::{Metadata, WithMetadata};
use crate::snapshot::{Object, node_file};
use crate::text::shortened_list;

const MANIFESTS_FOLDER: &str = "/var/lib/rancher/k3s/server/manifests";

/// A manifest that ships with k3s and holds a workload.
struct PackagedManifest {
    /// The name of its Addon, which is also its file name without `.yaml`.
    name: &'static str,
    subfolder: &'static str,
    /// What upgrades stop updating once the manifest is skipped, as the user reads it.
    contents: &'static str,
}

const PACKAGED_MANIFESTS: [PackagedManifest; 3] = [
    PackagedManifest {
        name: "coredns",
        subfolder: "",
        contents: "the image, Corefile and RBAC rules of CoreDNS",
    },
    PackagedManifest {
        name: "local-storage",
        subfolder: "",
        contents: "the image, settings and StorageClass of the local-path provisioner",
    },
    PackagedManifest {
        name: "metrics-server-deployment",
        subfolder: "metrics-server/",
        contents: "the metrics-server Deployment, including its image",
    },
];

impl PackagedManifest {
    fn path(&self) -> String {
        format!("{MANIFESTS_FOLDER}/{}{}.yaml", self.subfolder, self.name)
    }

    fn skip_path(&self) -> String {
        format!("{}.skip", self.path())
    }
}

/// Returns the name of the Addon that applied an object.
pub(crate) fn addon_name(metadata: &Metadata) -> Option<&str> {
    let annotations = &metadata.annotations;
    if annotations.get("objectset.rio.cattle.io/owner-gvk")? != "k3s.cattle.io/v1, Kind=Addon" {
        return None;
    }
    let name = annotations.get("objectset.rio.cattle.io/owner-name")?;
    Some(name)
}

/// Recognises a manifest that the user has put in the servers' folder.
pub(super) fn find_user_manifest(
    _: &mut OwnerContext<'_>,
    object: &Object,
) -> Result<Option<ExternalOwner>> {
    let metadata = object.view::<WithMetadata>()?.metadata;
    let Some(name) = addon_name(&metadata) else {
        return Ok(None);
    };
    Ok(Some(ExternalOwner {
        name: format!("the auto-deploying manifest {name}"),
        when_clause: "when a server starts or the manifest file changes".into(),
        add_to_clause: "to the manifest file, under server/manifests on each server".into(),
        snippet_format: SnippetFormat::Manifest,
    }))
}

/// Plans a `.skip` file on every server, if the object comes from a packaged manifest.
pub(super) fn plan(context: &mut OwnerContext<'_>) -> Result<Option<OwnerPlan>> {
    let addon = addon_name(&context.metadata);
    let mut manifests = PACKAGED_MANIFESTS.iter();
    let Some(manifest) = manifests.find(|manifest| addon == Some(manifest.name)) else {
        return Ok(None);
    };
    let path = manifest.path();
    let skip_path = manifest.skip_path();
    let servers =
        context.look_for_node_files(&["control-plane", "master"], &[&path, &skip_path])?;
    let has_file = |node: &str, path: &str| context.snapshot.file(&node_file(node, path)).is_some();

    let mut servers_lacking_skip_file = Vec::new();
    // These servers get no `.skip` file, because the snapshot does not show their manifest.
    let mut unprotected = servers.not_captured;
    for &server in &servers.captured {
        if !has_file(server, &path) {
            unprotected.push(server);
        } else if !has_file(server, &skip_path) {
            servers_lacking_skip_file.push(server);
        }
    }

    let mut plan = OwnerPlan::for_owner("k3s");
    if !servers_lacking_skip_file.is_empty() {
        add_skip_files(&mut plan, manifest, &servers_lacking_skip_file);
    }
    if unprotected.is_empty() && !servers.captured.is_empty() {
        plan.survives
            .push("The change survives restarts and upgrades of k3s.".into());
        plan.undone_by.push(format!(
            "A new server that starts without {}.yaml.skip reverts the change.",
            manifest.name
        ));
    } else {
        warn_of_unprotected_servers(&mut plan, context, manifest, &unprotected);
    }
    Ok(Some(plan))
}

fn add_skip_files(plan: &mut OwnerPlan, manifest: &PackagedManifest, servers: &[&str]) {
    let PackagedManifest { name, contents, .. } = manifest;
    let skip_path = manifest.skip_path();
    for &server in servers {
        let action = WriteFile {
            node: server.into(),
            path: skip_path.clone(),
            before: None,
            after: Some(String::new()),
        };
        let reason = "A k3s server applies its packaged manifest whenever it starts, unless this \
            file exists.";
        plan.push_with_undo(Step::new("skip-manifest", reason, action));
    }
    plan.changes.push(format!(
        "The plan creates {name}.yaml.skip on {}. The packaged manifest is not changed.",
        shortened_list(servers)
    ));
    let message = format!("With {name}.yaml.skip, upgrades of k3s no longer update {contents}.");
    let remedy = format!(
        "Update the add-on yourself from now on. To let k3s manage it again, delete the .skip \
         file on each server and restart k3s. Create {skip_path} on each new server before it \
         first starts."
    );
    let finding = Finding::new(Code::AddonFrozen, message, remedy);
    plan.findings.push(finding);
}

fn warn_of_unprotected_servers(
    plan: &mut OwnerPlan,
    context: &OwnerContext<'_>,
    manifest: &PackagedManifest,
    unprotected: &[&str],
) {
    let servers = if unprotected.is_empty() {
        "a server".to_owned()
    } else {
        shortened_list(unprotected)
    };
    let message = format!(
        "The snapshot does not show {} on {servers}, so the plan creates no .skip file there. The \
         next start of k3s reverts the edit. It may revert only the tolerations, which leaves \
         pods Pending.",
        manifest.path()
    );
    let remedy = format!(
        "Add every server to the targets and capture again, or run the commands below. Then plan \
         again. If k3s uses another data-dir, create {}.yaml.skip there yourself.",
        manifest.name
    );
    let finding = Finding::new(Code::OwnerReverts, message, remedy)
        .at([Place::object(&context.edit.object.id)])
        .with_commands_for(&context.needs);
    plan.revert_finding = Some(finding);
    let event = format!("The next start of k3s on {servers} reverts the change.");
    plan.undone_by.push(event);
}
