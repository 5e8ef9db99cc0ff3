//! The control plane's static pods: their flags, and the edit of a manifest that restarts one.

use serde_json::Value;

use crate::action::wait::{Condition, FieldsChanged, StaticPodRestarted, Wait};
use crate::action::{Action, EditFileFields, EditStaticPod, probe_url};
use crate::config_source::ConfigSource;
use crate::error::Result;
use crate::field_edits::{FieldEdit, FieldEdits};
use crate::manifest::FieldPath;
use crate::plan::{Change, Step};
use crate::ranges::RangeReplacement;
use crate::snapshot::views::POD;
use crate::snapshot::{ObjectRef, Snapshot};

pub(super) const API_SERVER: StaticPod = StaticPod("kube-apiserver");
pub(super) const CONTROLLER_MANAGER: StaticPod = StaticPod("kube-controller-manager");
pub(super) const ETCD: StaticPod = StaticPod("etcd");
pub(super) const SCHEDULER: StaticPod = StaticPod("kube-scheduler");
/// Each depends only on those before it.
pub(super) const KUBEADM_PODS: [StaticPod; 4] = [ETCD, API_SERVER, CONTROLLER_MANAGER, SCHEDULER];

/// A container's probes, with the strictest first.
pub(super) const PROBES: [&str; 3] = ["readinessProbe", "startupProbe", "livenessProbe"];
const RESTART_TIMEOUT_MINUTES: u64 = 10;

/// A component of the control plane, by its name.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct StaticPod(&'static str);

/// An edit of one node's manifest.
pub(super) struct ManifestEdit<'a> {
    pub step_name: &'a str,
    pub reason: &'a str,
    pub node: &'a str,
    pub fields: Vec<FieldEdit>,
    /// A field that is set in the same write, and that a rollback leaves as it is. The feature gate
    /// `DisableAllocatorDualWrite` is set this way.
    pub kept_in_rollback: Option<FieldEdit>,
}

impl StaticPod {
    pub(super) fn name(self) -> &'static str {
        self.0
    }

    /// The Pod object that a node's kubelet keeps for this static pod.
    pub(super) fn mirror_pod(self, node: &str) -> ObjectRef {
        POD.named("kube-system", &format!("{}-{node}", self.0))
    }

    pub(super) fn manifest_path(self) -> String {
        format!("/etc/kubernetes/manifests/{}.yaml", self.0)
    }

    pub(super) fn manifest(self, node: &str) -> ConfigSource {
        ConfigSource::file(node, &self.manifest_path())
    }

    pub(super) fn container(self) -> FieldPath {
        FieldPath::of("spec.containers").named(self.0)
    }

    /// The two fields in which the manifest may have a flag: one in `command`, and one in `args`.
    pub(super) fn flag_paths(self, name: &str) -> Vec<FieldPath> {
        ["command", "args"]
            .map(|list| self.container().key(list).flag(name))
            .into()
    }

    /// A flag's value. A flag that stands alone is true.
    pub(super) fn flag_value<'v>(self, manifest: &'v Value, name: &str) -> Option<&'v str> {
        let entry = self
            .flag_paths(name)
            .iter()
            // Search `args` before `command`: the later use of a flag wins.
            .rev()
            .find_map(|field| field.get(manifest)?.as_str())?;
        Some(entry.split_once('=').map_or("true", |(_, value)| value))
    }

    /// The edit that gives a flag a value. A new flag goes in `command`, where kubeadm puts them.
    pub(super) fn set_flag(self, manifest: &Value, name: &str, value: &str) -> FieldEdit {
        let mut places = self.flag_paths(name).into_iter();
        let existing = places.rfind(|field| field.get(manifest).is_some());
        let field = existing.unwrap_or_else(|| self.container().key("command").flag(name));
        FieldEdit::set(field, manifest, format!("--{name}={value}").into())
    }

    /// The whole command line, with one word on each line.
    pub(super) fn arguments(self, manifest: &Value) -> String {
        let lists = ["command", "args"]
            .into_iter()
            .filter_map(|list| self.container().key(list).get(manifest)?.as_array());
        let words = lists.flatten().filter_map(Value::as_str);
        words.map(|word| word.replace(' ', "") + "\n").collect()
    }

    pub(super) fn image_tag(self, manifest: &Value) -> Option<&str> {
        let image = self.container().key("image").get(manifest)?.as_str()?;
        let without_digest = image.split('@').next()?;
        Some(without_digest.rsplit_once(':')?.1)
    }

    /// The URL of the probe that best shows whether the pod does its work.
    pub(super) fn probe_url(self, manifest: &Value) -> Option<String> {
        let container = self.container().get(manifest)?;
        let is_http = |probe: &&&str| container[probe]["httpGet"].is_object();
        probe_url(container, PROBES.iter().find(is_http)?, "127.0.0.1")
    }

    /// The edits that put the new ranges in a flag.
    pub(super) fn range_edits(
        self,
        snapshot: &Snapshot,
        node: &str,
        flag: &str,
        replacements: &[RangeReplacement],
    ) -> Result<Vec<FieldEdit>> {
        self.manifest(node)
            .field_edits(snapshot, self.flag_paths(flag), |value| {
                RangeReplacement::rewrite_field(replacements, value)
            })
    }

    /// The edits that put the new ranges in `NO_PROXY`, which kubeadm copies from its environment.
    pub(super) fn no_proxy_edits(
        self,
        snapshot: &Snapshot,
        node: &str,
        replacements: &[RangeReplacement],
    ) -> Result<Vec<FieldEdit>> {
        let fields = ["NO_PROXY", "no_proxy"]
            .map(|name| self.container().key("env").named(name).key("value"));
        self.manifest(node)
            .field_edits(snapshot, fields.into(), |value| {
                RangeReplacement::rewrite_no_proxy_field(replacements, value)
            })
    }

    /// The steps that edit the manifest, and that wait until the kubelet has restarted the pod with
    /// the new fields, with their rollback. There are none if no field changes.
    pub(super) fn restart(self, snapshot: &Snapshot, edit: ManifestEdit<'_>) -> Result<Change> {
        let mut all_fields = edit.fields.clone();
        all_fields.extend(edit.kept_in_rollback.clone());
        let mut restart = Change::default();
        if all_fields.is_empty() {
            return Ok(restart);
        }
        let probe_url = self.probe_url(&self.manifest(edit.node).read(snapshot)?);
        restart.steps = self.steps(&edit, all_fields, probe_url.as_deref()).into();
        restart.summary.restarts.push(format!(
            "{} restarts, on one control plane at a time.",
            self.0
        ));
        if !edit.fields.is_empty() {
            let [edit, wait] = self.steps(&edit, edit.fields.clone(), probe_url.as_deref());
            restart.undo.extend(edit.undo());
            let undo_wait = wait.undo().map(|undo| undo.step.triggered_by([&edit.id]));
            restart.undo.extend(undo_wait);
        }
        Ok(restart)
    }

    /// The edit and the wait. Without a probe that the host can send, only the mirror pod shows the
    /// restart.
    fn steps(
        self,
        edit: &ManifestEdit<'_>,
        fields: Vec<FieldEdit>,
        probe_url: Option<&str>,
    ) -> [Step; 2] {
        let ManifestEdit {
            step_name, node, ..
        } = *edit;
        let edits = FieldEdits {
            within: None,
            fields,
        };
        let mirror_pod = FieldsChanged {
            object: self.mirror_pod(node),
            edits: edits.clone(),
        };
        let edit_file = EditFileFields {
            node: node.into(),
            path: self.manifest_path(),
            edits,
        };
        let (action, condition): (Action, Condition) = match probe_url {
            Some(url) => {
                let edit_pod = EditStaticPod {
                    name: self.0.into(),
                    probe_url: url.into(),
                    edit: edit_file,
                };
                let restarted = StaticPodRestarted::new(node, self.0, url, mirror_pod)
                    .electing_leader(self == CONTROLLER_MANAGER);
                (edit_pod.into(), restarted.into())
            }
            None => (edit_file.into(), mirror_pod.into()),
        };
        let why_wait = "The kubelet restarts a static pod when its manifest changes.";
        let mut wait = Step::new("", why_wait, Wait::new(condition, RESTART_TIMEOUT_MINUTES));
        wait.id = format!("await-{step_name}@{node}");
        [Step::new(step_name, edit.reason, action), wait]
    }
}
