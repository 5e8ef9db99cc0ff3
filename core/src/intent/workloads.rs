//! The intents that change where a workload's pods may run.

use serde::Serialize;

use super::accept::accepted_risks;
use super::shared::values_path;
use crate::error::{Error, Result};
use crate::fields::Fields;
use crate::labels;
use crate::snapshot::ObjectRef;
use crate::snapshot::views::{DAEMON_SET, DEPLOYMENT, STATEFUL_SET};
use crate::taint::TolerationEdits;

/// Run a workload's pods only on certain nodes, and let them tolerate those nodes' taints.
///
/// ```
/// use kuberefit::{Intent, PinWorkload};
///
/// let intent = PinWorkload::to_role("shop/deployment/web", "edge");
/// assert_eq!(Intent::from(intent), "{kind: PinWorkload, workload: shop/deployment/web, role: edge}".parse()?);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PinWorkload {
    /// The workload as `NAMESPACE/KIND/NAME`. The kind is `deployment`, `statefulset` or
    /// `daemonset`.
    pub workload: String,
    /// The Nodes' role, such as `control-plane`. Give either `role` or `selector`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// A label selector for the Nodes, written as for `kubectl get -l`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// Whether to also pin each pod as it is created. That is done by a MutatingAdmissionPolicy,
    /// which no upgrade reverts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub enforce: bool,
    /// Keeps the replicas apart, on different nodes or in different zones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<Spread>,
    /// The path in the Helm chart's values that holds `nodeSelector` and `tolerations`, such as
    /// `controller`. Write `.` for the top level.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values_path: Option<String>,
    /// The directory that you give kubeadm as `--patches`. The default is
    /// `/etc/kubernetes/patches`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_directory: Option<String>,
    /// The codes of the risks that you accept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Accepted>"))]
    pub accept: Vec<String>,
}

/// What a pinned workload's replicas are spread over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Spread {
    /// The nodes, by their label `kubernetes.io/hostname`.
    Node,
    /// The zones, by the nodes' label `topology.kubernetes.io/zone`.
    Zone,
}

/// Add tolerations to a workload's pods, or remove them. A workload that needs no change is left
/// alone.
///
/// ```
/// use kuberefit::{EditTolerations, Intent};
///
/// let intent = EditTolerations::adding("shop/deployment/web", ["gpu"]);
/// assert_eq!(Intent::from(intent), "{kind: EditTolerations, workload: shop/deployment/web, add: gpu}".parse()?);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EditTolerations {
    /// The workload as `NAMESPACE/KIND/NAME`. The kind is `deployment`, `statefulset` or
    /// `daemonset`.
    pub workload: String,
    /// The tolerations to add, each written as `key=value:Effect`. Without `=value` a toleration
    /// matches any value, and without `:Effect` it matches any effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub add: Vec<String>,
    /// The tolerations to remove, in the same form. A `key` alone removes every toleration that has
    /// that key.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<String>,
    /// The path in the Helm chart's values that holds `tolerations`, such as `controller`. Write
    /// `.` for the top level.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values_path: Option<String>,
    /// The directory that you give kubeadm as `--patches`. The default is
    /// `/etc/kubernetes/patches`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_directory: Option<String>,
    /// The codes of the risks that you accept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Accepted>"))]
    pub accept: Vec<String>,
}

/// The object that `NAMESPACE/KIND/NAME` names. The kind may have any spelling that kubectl takes.
pub(crate) fn workload_id(workload_text: &str) -> Result<ObjectRef> {
    parse_workload(&workload_text.to_ascii_lowercase()).ok_or_else(|| {
        let message = format!(
            "\"{workload_text}\" is not a workload; write NAMESPACE/KIND/NAME, with the kind \
             deployment, statefulset or daemonset"
        );
        Error::new("intent-invalid", message)
    })
}

fn parse_workload(lowercase: &str) -> Option<ObjectRef> {
    let parts: Vec<&str> = lowercase.split('/').map(str::trim).collect();
    let [namespace, kind, name] = parts[..] else {
        return None;
    };
    let kind = match kind.trim_end_matches(".apps") {
        "deployment" | "deployments" | "deploy" => DEPLOYMENT,
        "statefulset" | "statefulsets" | "sts" => STATEFUL_SET,
        "daemonset" | "daemonsets" | "ds" => DAEMON_SET,
        _ => return None,
    };
    if !labels::is_dns_subdomain(namespace) || !labels::is_dns_subdomain(name) {
        return None;
    }
    Some(kind.named(namespace, name))
}

/// Reads the field `workload`, and returns it in the canonical spelling that plans store.
fn workload(fields: &Fields<'_>) -> Result<String> {
    let Some(workload_text) = fields.text("workload")? else {
        let message = "name the workload, as in `workload: kube-system/deployment/coredns`";
        return Err(fields.invalid(message, "workload"));
    };
    let id = workload_id(workload_text)
        .map_err(|error| fields.invalid(error.to_string(), "workload"))?;
    let kind = id.kind.to_ascii_lowercase();
    Ok(format!("{}/{kind}/{}", id.namespace, id.name))
}

fn spread(fields: &Fields<'_>) -> Result<Option<Spread>> {
    match fields
        .text("spread")?
        .map(str::to_ascii_lowercase)
        .as_deref()
    {
        None => Ok(None),
        Some("node") => Ok(Some(Spread::Node)),
        Some("zone") => Ok(Some(Spread::Zone)),
        Some(_) => Err(fields.invalid("`spread` must be node or zone", "spread")),
    }
}

fn patch_directory(fields: &Fields<'_>) -> Result<Option<String>> {
    let Some(path_as_written) = fields.text("patchDirectory")? else {
        return Ok(None);
    };
    let path = path_as_written.trim_end_matches('/');
    if !is_plain_absolute_path(path) {
        let message = "`patchDirectory` must be an absolute path, such as /etc/kubernetes/patches";
        return Err(fields.invalid(message, "patchDirectory"));
    }
    if path == "/etc/kubernetes/manifests" {
        let message = "the kubelet reads each file in /etc/kubernetes/manifests as a static pod; \
            choose another `patchDirectory`, such as /etc/kubernetes/patches";
        return Err(fields.invalid(message, "patchDirectory"));
    }
    Ok(Some(path.to_owned()))
}

/// Whether the path is absolute, with no empty part, `.`, `..` or control character in it.
fn is_plain_absolute_path(path: &str) -> bool {
    let is_name = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(char::is_control);
    path.strip_prefix('/')
        .is_some_and(|rest| rest.split('/').all(is_name))
}

impl PinWorkload {
    /// Pin a workload to the nodes of a role.
    pub fn to_role(workload: impl Into<String>, role: impl Into<String>) -> Self {
        Self {
            workload: workload.into(),
            role: Some(role.into()),
            ..Self::default()
        }
    }

    /// Pin a workload to the nodes that a label selector chooses.
    pub fn to_selector(workload: impl Into<String>, selector: impl Into<String>) -> Self {
        Self {
            workload: workload.into(),
            selector: Some(selector.into()),
            ..Self::default()
        }
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&[
            "kind",
            "workload",
            "role",
            "selector",
            "enforce",
            "spread",
            "valuesPath",
            "patchDirectory",
            "accept",
        ])?;
        let workload = workload(fields)?;
        let role = fields.text("role")?;
        let selector = fields.selector("selector")?;
        let has_both_or_neither = role.is_some() == selector.is_some();
        if has_both_or_neither {
            return Err(fields.invalid(
                "PinWorkload takes either `role: control-plane` or `selector: disk=ssd`",
                "selector",
            ));
        }
        if role.and_then(labels::value_problem).is_some() {
            return Err(fields.invalid(
                "`role` must be one word, as `kubectl get nodes` shows it, such as control-plane",
                "role",
            ));
        }
        Ok(Self {
            workload,
            role: role.map(str::to_owned),
            selector: selector.map(str::to_owned),
            enforce: fields.flag("enforce")?,
            spread: spread(fields)?,
            values_path: values_path(fields)?,
            patch_directory: patch_directory(fields)?,
            accept: accepted_risks(fields)?,
        })
    }
}

impl EditTolerations {
    /// Add these tolerations to a workload.
    pub fn adding(
        workload: impl Into<String>,
        tolerations: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            workload: workload.into(),
            add: tolerations.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&[
            "kind",
            "workload",
            "add",
            "remove",
            "valuesPath",
            "patchDirectory",
            "accept",
        ])?;
        let workload = workload(fields)?;
        let mut add = Vec::new();
        let mut remove = Vec::new();
        // The line numbers of `add`, followed by those of `remove`. A parse error gives an index
        // into the entries in that same order.
        let mut lines = Vec::new();
        for (toleration, line) in fields.list("add")? {
            add.push(toleration.to_owned());
            lines.push(line);
        }
        for (toleration, line) in fields.list("remove")? {
            remove.push(toleration.to_owned());
            lines.push(line);
        }
        if lines.is_empty() {
            return Err(fields.invalid(
                "EditTolerations takes `add`, `remove` or both, as in `add: [gpu=yes:NoSchedule]`",
                "add",
            ));
        }
        TolerationEdits::parse(&add, &remove)
            .map_err(|(index, error)| error.on_line(lines[index]))?;
        Ok(Self {
            workload,
            add,
            remove,
            values_path: values_path(fields)?,
            patch_directory: patch_directory(fields)?,
            accept: accepted_risks(fields)?,
        })
    }
}
