//! The intents that change where a workload's pods may run.

use serde::Serialize;

use crate::error::{Error, Result};
use crate::fields::Fields;
use crate::labels;
use crate::snapshot::ObjectRef;
use crate::snapshot::views::{DAEMON_SET, DEPLOYMENT, STATEFUL_SET};
use crate::taint::TolerationEdits;

/// Keep a workload's pods to some nodes, and let them tolerate those nodes' taints.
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
    /// `NAMESPACE/KIND/NAME`, where the kind is `deployment`, `statefulset` or `daemonset`.
    pub workload: String,
    /// The Nodes' role, such as `control-plane`. Give this or a selector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// The Nodes' labels, as `kubectl get -l` takes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// Also pin each pod as it is created, by a MutatingAdmissionPolicy, which no upgrade reverts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub enforce: bool,
    /// Where the workload's chart takes `nodeSelector` and `tolerations`, such as `controller`. The top is `.`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values_path: Option<String>,
    /// What you give kubeadm as `--patches`. The default is `/etc/kubernetes/patches`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_directory: Option<String>,
    /// The codes of the risks that are accepted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accept: Vec<String>,
}

/// Add tolerations to a workload's pods, or remove them. What is already so is left alone.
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
    /// `NAMESPACE/KIND/NAME`, where the kind is `deployment`, `statefulset` or `daemonset`.
    pub workload: String,
    /// Each as `key=value:Effect`. Without `=value` it matches any value, and without `:Effect` any effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub add: Vec<String>,
    /// In the same form. `key` alone removes every toleration of that key.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<String>,
    /// Where the workload's chart takes `tolerations`, such as `controller`. The top is `.`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values_path: Option<String>,
    /// What you give kubeadm as `--patches`. The default is `/etc/kubernetes/patches`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_directory: Option<String>,
    /// The codes of the risks that are accepted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accept: Vec<String>,
}

/// The object that `NAMESPACE/KIND/NAME` names. The kind may be spelt in any way that kubectl takes.
pub(crate) fn workload_id(typed: &str) -> Result<ObjectRef> {
    let wrong = || {
        let message = format!(
            "\"{typed}\" is not a workload; write NAMESPACE/KIND/NAME, with the kind deployment, statefulset or daemonset"
        );
        Error::new("intent-invalid", message)
    };
    let lower = typed.to_ascii_lowercase();
    let [namespace, kind, name] = lower.split('/').map(str::trim).collect::<Vec<_>>()[..] else {
        return Err(wrong());
    };
    let kind = match kind.trim_end_matches(".apps") {
        "deployment" | "deployments" | "deploy" => DEPLOYMENT,
        "statefulset" | "statefulsets" | "sts" => STATEFUL_SET,
        "daemonset" | "daemonsets" | "ds" => DAEMON_SET,
        _ => return Err(wrong()),
    };
    [namespace, name]
        .into_iter()
        .all(labels::is_domain)
        .then(|| kind.named(namespace, name))
        .ok_or_else(wrong)
}

fn workload(fields: &Fields<'_>) -> Result<String> {
    let missing = || {
        fields.invalid(
            "name the workload, as in `workload: kube-system/deployment/coredns`",
            "workload",
        )
    };
    let id = workload_id(fields.text("workload")?.ok_or_else(missing)?);
    let id = id.map_err(|error| fields.invalid(error.to_string(), "workload"))?;
    Ok(format!(
        "{}/{}/{}",
        id.namespace,
        id.kind.to_ascii_lowercase(),
        id.name
    ))
}

pub(super) fn values_path(fields: &Fields<'_>) -> Result<Option<String>> {
    match fields.text("valuesPath")? {
        Some(".") => Ok(Some(".".into())),
        Some(typed)
            if typed
                .trim_start_matches('.')
                .split('.')
                .any(|key| key.is_empty() || key.contains(['[', ' '])) =>
        {
            Err(fields.invalid(
                "`valuesPath` is keys with dots between, such as `controller`, or `.` for the top",
                "valuesPath",
            ))
        }
        typed => Ok(typed.map(|typed| typed.trim_start_matches('.').to_owned())),
    }
}

fn patch_directory(fields: &Fields<'_>) -> Result<Option<String>> {
    let typed = fields
        .text("patchDirectory")?
        .map(|typed| typed.trim_end_matches('/'));
    let is_plain =
        |part: &str| !matches!(part, "" | "." | "..") && !part.contains(char::is_control);
    match typed {
        Some(path)
            if !path
                .strip_prefix('/')
                .is_some_and(|rest| rest.split('/').all(is_plain)) =>
        {
            Err(fields.invalid(
                "`patchDirectory` is an absolute path, such as /etc/kubernetes/patches",
                "patchDirectory",
            ))
        }
        _ => Ok(typed.map(str::to_owned)),
    }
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
            "valuesPath",
            "patchDirectory",
            "accept",
        ])?;
        let (workload, role, selector) = (
            workload(fields)?,
            fields.text("role")?,
            fields.selector("selector")?,
        );
        if role.is_some() == selector.is_some() {
            return Err(fields.invalid(
                "PinWorkload takes either `role: control-plane` or `selector: disk=ssd`",
                "selector",
            ));
        }
        if role.and_then(labels::value_flaw).is_some() {
            return Err(fields.invalid(
                "a role is one word, as `kubectl get nodes` shows it, such as control-plane",
                "role",
            ));
        }
        Ok(Self {
            workload,
            role: role.map(str::to_owned),
            selector: selector.map(str::to_owned),
            enforce: fields.flag("enforce")?,
            values_path: values_path(fields)?,
            patch_directory: patch_directory(fields)?,
            accept: super::accepted(fields)?,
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
        let [(add, mut lines), (remove, more)]: [(Vec<String>, Vec<usize>); 2] =
            [fields.list("add")?, fields.list("remove")?].map(|list| {
                list.into_iter()
                    .map(|(typed, line)| (typed.to_owned(), line))
                    .unzip()
            });
        lines.extend(more);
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
            accept: super::accepted(fields)?,
        })
    }
}
