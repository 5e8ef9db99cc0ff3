//! Collects the edits of one host's files, and then restarts the programs that read them.

use serde_json::{Value, json};

use super::host::Host;
use crate::action::host::{HostMaintenance, StopOldStaticPods};
use crate::action::wait::{StaticPodHealthy, Wait};
use crate::action::{EditFileFields, RestartUnit, SetKubeconfigServer};
use crate::distro::RestartAndWait;
use crate::distro::kubeadm::static_pod::{CONTROLLER_MANAGER, KUBEADM_PODS, SCHEDULER, StaticPod};
use crate::distro::kubeadm::{KUBELET_UNIT, kubelet_flag};
use crate::distro::restart::WHY_RESTART;
use crate::error::Result;
use crate::field_edits::{FieldEdit, FieldEdits};
use crate::finding::{Code, Finding};
use crate::hostfile::kubeconfigs::KUBELET_KUBECONFIG;
use crate::join::Endpoint;
use crate::plan::{Draft, RollbackStep, Sequence, Step};

/// The annotation of a manifest that counts its restarts. Any edit of a manifest makes the kubelet
/// replace the pod. Moving the file away and back would too, but a crash could leave it away.
const RESTARTS_ANNOTATION: &str = "kuberefit/restarts";
const TIMEOUT_MINUTES: u64 = 10;

pub(super) struct HostChange<'s> {
    pub host: Host<'s>,
    pub sequence: Sequence,
    /// The static pods to restart, each with the edits of its manifest. There may be none.
    pods: Vec<(StaticPod, Vec<FieldEdit>)>,
    pub restarts_kubelet: bool,
}

fn kubelet_folder(host: Host<'_>) -> Result<String> {
    let flag = kubelet_flag::read(host.snapshot, host.name, "root-dir")?.before;
    Ok(flag
        .as_deref()
        .unwrap_or("/var/lib/kubelet")
        .trim_end_matches('/')
        .into())
}

pub(super) fn restart_kubelet(host: Host<'_>) -> Step {
    Step::new(
        "restart-kubelet",
        WHY_RESTART,
        RestartUnit::new(host.name, KUBELET_UNIT),
    )
}

/// The step that edits a static pod's manifest.
pub(super) fn edit_manifest(host: Host<'_>, pod: StaticPod, fields: Vec<FieldEdit>) -> Step {
    let action = EditFileFields {
        node: host.name.into(),
        path: pod.manifest_path(),
        edits: FieldEdits {
            within: None,
            fields,
        },
    };
    let why = "The kubelet restarts a static pod when its manifest changes.";
    Step::new(&format!("edit-{}", pod.name()), why, action)
}

fn count_restart(manifest: &Value) -> Vec<FieldEdit> {
    let before = json!({"metadata": manifest["metadata"]});
    let count = before["metadata"]["annotations"][RESTARTS_ANNOTATION].as_str();
    let count: u64 = count.and_then(|text| text.parse().ok()).unwrap_or(0);
    let mut after = before.clone();
    let annotations = json!({RESTARTS_ANNOTATION: count.wrapping_add(1).to_string()});
    json_patch::merge(
        &mut after,
        &json!({"metadata": {"annotations": annotations}}),
    );
    FieldEdits::between(&before, &after).fields
}

impl<'s> HostChange<'s> {
    pub(super) fn new(host: Host<'s>) -> Self {
        Self {
            host,
            sequence: Sequence::default(),
            pods: Vec::new(),
            restarts_kubelet: false,
        }
    }

    /// Notes that a static pod must restart, with these edits, if the host runs it.
    pub(super) fn restart_pod(&mut self, pod: StaticPod, edits: Vec<FieldEdit>) {
        match self.pods.iter_mut().find(|(listed, _)| *listed == pod) {
            Some((_, earlier_edits)) => earlier_edits.extend(edits),
            None if self.host.runs(pod) => self.pods.push((pod, edits)),
            None => {}
        }
        self.pods
            .sort_by_key(|(pod, _)| KUBEADM_PODS.iter().position(|listed| listed == pod));
    }

    pub(super) fn restarts(&self, pod: StaticPod) -> bool {
        self.pods.iter().any(|(listed, _)| *listed == pod)
    }

    /// Notes a restart for each of these pods that has not read its credentials since they changed.
    pub(super) fn restart_if_outdated(&mut self, pods: &[StaticPod]) -> Result<()> {
        for &pod in pods {
            if self.host.is_outdated(pod)? {
                self.restart_pod(pod, Vec::new());
            }
        }
        Ok(())
    }

    /// Edits the server in each kubeconfig for which `replacement` gives another. It gets the file's
    /// path and its present server.
    pub(super) fn set_servers(
        &mut self,
        replacement: impl Fn(&str, &Endpoint) -> Option<Endpoint>,
        draft: &mut Draft,
    ) -> Result<()> {
        let kubeconfigs = self.host.snapshot.kubeconfigs(self.host.name)?;
        let mut edited_paths = Vec::new();
        for (path, url) in kubeconfigs.servers() {
            let Some(new) = Endpoint::parse(url).and_then(|old| replacement(path, &old)) else {
                continue;
            };
            if edited_paths.contains(&path) {
                continue;
            }
            edited_paths.push(path);
            let edit = SetKubeconfigServer {
                node: self.host.name.into(),
                path: path.into(),
                before: url.into(),
                after: new.url(),
            };
            let file_name = path.rsplit('/').next().unwrap_or(path);
            let why = "This file says where the API is. It is edited on its host, because it has \
                a private key.";
            self.sequence
                .edit(Step::new(&format!("edit-{file_name}"), why, edit), draft)?;
            match file_name {
                "controller-manager.conf" => self.restart_pod(CONTROLLER_MANAGER, Vec::new()),
                "scheduler.conf" => self.restart_pod(SCHEDULER, Vec::new()),
                _ => self.restarts_kubelet |= path == KUBELET_KUBECONFIG,
            }
        }
        self.restart_if_outdated(&[CONTROLLER_MANAGER, SCHEDULER])
    }

    /// Edits the manifest of each pod that must restart.
    pub(super) fn edit_manifests(&mut self, draft: &mut Draft) -> Result<()> {
        for (pod, edits) in self.pods.clone() {
            let fields = if edits.is_empty() {
                count_restart(&self.host.manifest(pod)?)
            } else {
                edits
            };
            self.sequence
                .edit(edit_manifest(self.host, pod, fields), draft)?;
            draft.summary().restarts.push(format!(
                "{} restarts on {}.",
                pod.name(),
                self.host.name
            ));
        }
        Ok(())
    }

    /// Restarts the kubelet, so that it runs the edited manifests even if it cannot reach the API.
    pub(super) fn restart_kubelet_and_pods(&mut self, draft: &mut Draft) -> Result<()> {
        let host = self.host;
        let mut steps = vec![restart_kubelet(host)];
        if !self.pods.is_empty() {
            let stop = StopOldStaticPods {
                // The API server stops before the etcd that it needs.
                names: self
                    .pods
                    .iter()
                    .rev()
                    .map(|(pod, _)| pod.name().into())
                    .collect(),
                kubelet_folder: kubelet_folder(host)?,
            };
            let why = "A kubelet that has just started stops no pod until it has reached the API.";
            steps.push(Step::new(
                "stop-old-pods",
                why,
                HostMaintenance::new(host.name, stop),
            ));
        }
        draft
            .summary()
            .restarts
            .push(format!("The kubelet restarts on {}.", host.name));
        self.sequence.then(steps, draft)
    }

    /// Waits for each pod whose manifest was edited.
    pub(super) fn wait_for_pods(&mut self, draft: &mut Draft) -> Result<()> {
        let host = self.host;
        if !self.pods.is_empty() {
            draft.add_findings(host.check_has_curl()?);
        }
        let kubelet_folder = kubelet_folder(host)?;
        for &(pod, _) in &self.pods {
            let old_url = pod.probe_url(&host.manifest(pod)?);
            let new_url = pod.probe_url(&pod.manifest(host.name).read(draft.state())?);
            let Some((old_url, new_url)) = old_url.zip(new_url) else {
                let message = format!(
                    "{} has no HTTP probe, so the plan could not tell when it is back.",
                    pod.name()
                );
                let finding = Finding::new(
                    Code::Unsupported,
                    message,
                    "Restore kubeadm's probes in the manifest.",
                );
                draft.add_findings([finding.at([host.place(&pod.manifest_path())])]);
                continue;
            };
            let wait = |probe_url, may_be_unchanged| {
                let healthy = StaticPodHealthy {
                    node: host.name.into(),
                    name: pod.name().into(),
                    probe_url,
                    kubelet_folder: kubelet_folder.clone(),
                    may_be_unchanged,
                };
                let why = "Nothing else goes down until this pod is back.";
                Step::new(
                    &format!("await-{}", pod.name()),
                    why,
                    Wait::new(healthy, TIMEOUT_MINUTES),
                )
            };
            self.sequence
                .then_or_in_rollback(wait(new_url, false), wait(old_url, true), draft)?;
        }
        Ok(())
    }

    /// Restarts whatever has been edited, on a node that goes on running its pods, and waits for it.
    pub(super) fn restart_and_wait(mut self, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        self.edit_manifests(draft)?;
        self.wait_for_pods(draft)?;
        if self.restarts_kubelet
            && let Some(node) = self.host.node()?
        {
            let waits = RestartAndWait::of_kubelet(self.host.name, &node)
                .if_pods_can_be_ready(node.is_ready());
            self.sequence
                .then(waits.around("", vec![restart_kubelet(self.host)]), draft)?;
            draft
                .summary()
                .restarts
                .push(format!("The kubelet restarts on {}.", self.host.name));
        }
        Ok(self.sequence.into_rollback())
    }
}
