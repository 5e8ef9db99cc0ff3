//! MicroK8s's addons. They bear the addon manager's label, but MicroK8s runs none.

use super::{Case, Custody};
use crate::error::Result;
use crate::plan::{Code, Finding, Place};
use crate::platform::{self, Platform};

/// Each addon that applies plain manifests, with its workloads' namespace and how their names start.
const ADDONS: [(&str, &str, &str); 8] = [
    ("dns", "kube-system", "coredns"),
    ("metrics-server", "kube-system", "metrics-server"),
    ("hostpath-storage", "kube-system", "hostpath-provisioner"),
    ("dashboard", "kube-system", "kubernetes-dashboard"),
    ("dashboard", "kube-system", "dashboard-metrics-scraper"),
    ("ingress", "ingress", "nginx-ingress-microk8s-controller"),
    ("metallb", "metallb-system", ""),
    ("registry", "container-registry", "registry"),
];

pub(super) fn claim(case: &mut Case<'_>) -> Result<Option<Custody>> {
    let id = &case.wish.object.id;
    let addon = ADDONS
        .iter()
        .find(|(_, namespace, start)| id.namespace == *namespace && id.name.starts_with(start));
    let (owner, event) = match addon {
        _ if !matches!(platform::detect(case.snapshot)?, Platform::MicroK8s) => return Ok(None),
        Some((addon, ..)) => (
            format!("MicroK8s's addon {addon}"),
            format!("Enabling the addon {addon} again"),
        ),
        None if id.namespace == "kube-system" && id.name.starts_with("calico-") => (
            "MicroK8s".to_owned(),
            "A refresh or a join that applies cni.yaml again".to_owned(),
        ),
        None => return Ok(None),
    };
    let message = format!(
        "{event} reverts the edit. It may reset the tolerations and keep the selector, which leaves pods Pending."
    );
    Ok(Some(Custody {
        survives: vec!["A restart of MicroK8s.".into()],
        lost_to: vec![format!("{event}.")],
        loss: Some(
            Finding::new(Code::UpgradeReverts, message, "Plan again afterwards.")
                .at([Place::object(id)]),
        ),
        ..Custody::of(owner)
    }))
}
