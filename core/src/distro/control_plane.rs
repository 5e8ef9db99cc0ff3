//! How a distribution changes its certificates, its API endpoint and a node's address.
//!
//! These changes consist almost wholly of a distribution's own files and programs, so it writes
//! their steps. Each method first asks `inputs` for what it reads. It adds nothing more to the draft
//! if a required input is missing, or once it has reported a blocker.

use std::net::IpAddr;

use crate::action::host::NameEdit;
use crate::action::wait::{ApiAnswers, CLUSTER_INTERNAL_NAME, Wait};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::hostfile::certificate::covers;
use crate::inputs::Inputs;
use crate::join::Endpoint;
use crate::plan::{Draft, RollbackStep};
use crate::snapshot::Snapshot;
use crate::text::shell_word;

const CHECK_TIMEOUT_MINUTES: u64 = 3;

pub(crate) trait ControlPlane: Sync {
    fn edit_certificate_names(
        &self,
        inputs: &mut Inputs<'_>,
        edit: &NameEdit,
        draft: &mut Draft,
    ) -> Result<()>;

    /// Renews what expires within this many days. The snapshot may have only hosts.
    fn renew_certificates(
        &self,
        inputs: &mut Inputs<'_>,
        days: u32,
        draft: &mut Draft,
    ) -> Result<()>;

    /// Returns the names and addresses that the new endpoint replaces.
    fn set_endpoint(
        &self,
        inputs: &mut Inputs<'_>,
        endpoint: &Endpoint,
        draft: &mut Draft,
    ) -> Result<Vec<String>>;

    /// Reports whatever would keep the draft's edits of the control plane from taking effect.
    fn check_restarts(&self, snapshot: &Snapshot, draft: &Draft) -> Option<Finding>;

    /// Finds where a node's present addresses are used. The snapshot may have only hosts.
    fn survey_address<'s>(
        &self,
        inputs: &mut Inputs<'s>,
        change: AddressChange<'s>,
        draft: &mut Draft,
    ) -> Result<Option<Box<dyn AddressMove + 's>>>;
}

#[derive(Clone, Copy)]
pub(crate) struct AddressChange<'s> {
    pub node: &'s str,
    pub address: IpAddr,
    /// Whether an earlier plan has begun the change. It may have edited a file, and not yet have
    /// restarted the program that reads it.
    pub is_resumed: bool,
}

/// The distribution's part in a change of a node's address. The job calls `prepare`, drains the
/// node, calls `switch`, and then restarts the pod network. Each call returns its rollback.
pub(crate) trait AddressMove {
    /// The addresses that the new one replaces, and that are still in use somewhere.
    fn old_addresses(&self) -> &[IpAddr];

    /// Adds the steps that disturb nothing, such as new certificates.
    fn prepare(&self, draft: &mut Draft) -> Result<Vec<RollbackStep>>;

    /// Adds the steps that make the node's programs, and all that calls them, use the new address.
    fn switch(&self, draft: &mut Draft) -> Result<Vec<RollbackStep>>;
}

/// A name or address by which something reaches the API.
pub(super) struct NameUse {
    pub name: String,
    /// What uses it, such as "the ConfigMap kube-proxy".
    pub user: String,
}

impl NameUse {
    pub(super) fn new(name: impl ToString, user: impl Into<String>) -> Self {
        Self {
            name: name.to_string(),
            user: user.into(),
        }
    }

    /// The uses that every cluster has: the names of the Service `kubernetes`, and the operator's own
    /// kubeconfig.
    pub(super) fn common(snapshot: &Snapshot, sans: &[String]) -> Vec<Self> {
        let is_service_name = |name: &&String| {
            let short_names = [
                CLUSTER_INTERNAL_NAME,
                "kubernetes.default",
                "kubernetes.default.svc",
            ];
            short_names.contains(&name.as_str()) || name.starts_with("kubernetes.default.svc.")
        };
        let service_names = sans.iter().filter(is_service_name);
        let mut uses = Vec::from_iter(service_names.map(|name| Self::new(name, "pods")));
        uses.extend(
            snapshot
                .api_host()
                .map(|host| Self::new(host, "your own kubeconfig")),
        );
        uses
    }
}

/// The blocker for an edit that would take a name in use out of a certificate with these SANs.
pub(super) fn check_names_are_unused(
    edit: &NameEdit,
    sans: &[String],
    uses: &[NameUse],
    certificate: &Place,
) -> Option<Finding> {
    let remaining = edit.applied_to(sans);
    let mut places = Vec::new();
    for NameUse { name, user } in uses {
        let is_removed = edit.remove.contains(name) || !covers(&remaining, name);
        let place = certificate
            .clone()
            .with_detail(format!("{name} is used by {user}"));
        if covers(sans, name) && is_removed && !places.contains(&place) {
            places.push(place);
        }
    }
    let message = "Without these names, their users could not verify the API server.";
    let remedy = "Leave the names out of `remove`. To retire an endpoint, apply a SetApiEndpoint \
        intent first, and update your own kubeconfig.";
    Finding::new(Code::NameInUse, message, remedy).if_found_at(places)
}

/// The wait until a server really serves a certificate with this edit. `sans` are those before it.
pub(super) fn until_served(
    node: &str,
    endpoint: Endpoint,
    ca_file: &str,
    edit: &NameEdit,
    sans: &[String],
) -> Wait {
    let remaining = edit.applied_to(sans);
    let mut names = vec![CLUSTER_INTERNAL_NAME.to_owned()];
    names.extend(edit.add.iter().cloned());
    let mut refused_names = edit.remove.clone();
    refused_names.retain(|name| !covers(&remaining, name));
    let answers = ApiAnswers {
        node: node.into(),
        endpoint,
        ca_file: ca_file.into(),
        names,
        refused_names,
    };
    Wait::new(answers, CHECK_TIMEOUT_MINUTES)
}

/// The note that tells the operator how to make their own kubeconfig follow the endpoint.
pub(super) fn update_kubeconfig(endpoint: &Endpoint) -> Finding {
    let message = format!(
        "The API moves to {endpoint}. The plan does not edit your own kubeconfig, nor any other copy."
    );
    let remedy = "Run this after the plan, and before the old address or name stops working.";
    let mut finding = Finding::new(Code::UpdateKubeconfig, message, remedy);
    finding.commands = vec![format!(
        "kubectl config set-cluster \"$(kubectl config view --minify -o \
         'jsonpath={{.clusters[0].name}}')\" --server {}",
        shell_word(&endpoint.url())
    )];
    finding
}
