//! What the recipe reads, and what it makes of an input that is missing.

use crate::error::Result;
use crate::hostfile::firewall::Backend;
use crate::plan::{Code, Finding};
use crate::platform::microk8s::{self, Host};
use crate::platform::{self, Platform, calico};
use crate::snapshot::views::{
    BUDGET, CONFIG_MAP, CRON_JOB, DAEMON_SET, DEPLOYMENT, NAMESPACE, NETWORK_POLICY, NODE, POD, SERVICE, SERVICE_CIDR,
    STATEFUL_SET,
};
use crate::snapshot::{ADDRESSES, Kind, Need, Presence, ROUTES, Snapshot, node_file, node_output};
use crate::text::some_of;

/// The missing inputs.
#[derive(Default)]
pub(super) struct Inputs {
    /// There is no plan without these.
    required: Vec<Need>,
    /// A check cannot run without these.
    for_checks: Vec<Need>,
    /// With these, leftovers of a move by hand are found too.
    helpful: Vec<Need>,
}

pub(crate) fn needs(snapshot: &Snapshot) -> Result<Vec<Need>> {
    let inputs = assess(snapshot)?;
    Ok([inputs.required, inputs.for_checks, inputs.helpful].concat())
}

pub(super) fn assess(snapshot: &Snapshot) -> Result<Inputs> {
    let unknown =
        |kinds: &[Kind]| kinds.iter().filter(|kind| !snapshot.knows(**kind)).map(|kind| Need::objects(*kind)).collect();
    let workloads = [NAMESPACE, SERVICE, BUDGET, NETWORK_POLICY, CONFIG_MAP, DEPLOYMENT, STATEFUL_SET, CRON_JOB];
    let mut inputs = Inputs {
        required: unknown(&[NODE, POD, DAEMON_SET, calico::POOL]),
        for_checks: unknown(&[&workloads[..], &calico::POLICIES].concat()),
        helpful: unknown(&calico::ALLOCATIONS.map(|(kind, _)| kind)),
    };
    if matches!(platform::detect(snapshot)?, Platform::MicroK8s) {
        let hosts = microk8s::hosts(snapshot)?;
        if hosts.iter().any(Host::serves_service_cidrs) {
            inputs.for_checks.extend(unknown(&[SERVICE_CIDR]));
        }
        hosts.iter().try_for_each(|host| inputs.assess_node(snapshot, host))?;
    }
    Ok(inputs)
}

impl Inputs {
    fn assess_node(&mut self, snapshot: &Snapshot, host: &Host<'_>) -> Result<()> {
        let node = host.name;
        let essential = [microk8s::KUBE_PROXY, microk8s::KUBELET, microk8s::API_SERVER, microk8s::CNI_MANIFEST];
        let essential = &essential[..if host.is_worker { 2 } else { 4 }];
        // Every MicroK8s ships these, so they are likelier forgotten than deleted.
        let shipped = [microk8s::FLANNEL_CONFIG, microk8s::CONTAINERD_ENV, microk8s::CONTROLLER_MANAGER];
        let mut paths: Vec<&str> =
            microk8s::HOLDERS.iter().map(|holder| holder.path).chain(microk8s::OTHER_FILES).collect();
        paths.retain(|path| match snapshot.presence(node, path) {
            // A copy that failed leaves an empty file, and a node could not run with these empty.
            Presence::There => {
                (essential.contains(path) || *path == microk8s::FLANNEL_CONFIG)
                    && snapshot.file(&node_file(node, path)).is_some_and(|bytes| bytes.trim_ascii().is_empty())
            }
            Presence::Absent => essential.contains(path),
            Presence::TakenAsAbsent => essential.contains(path) || shipped.contains(path),
            Presence::Unknown => true,
        });
        if !paths.is_empty() {
            paths.sort_by_key(|path| !essential.contains(path));
            let list = if essential.contains(&paths[0]) { &mut self.required } else { &mut self.for_checks };
            list.push(Need::Files { node: node.to_owned(), paths: paths.into_iter().map(str::to_owned).collect() });
        }

        let (mut dumps, mut has_rules) = (Vec::new(), false);
        for backend in Backend::BOTH {
            match snapshot.firewall(node, backend)? {
                Some((_, dump)) => has_rules |= !dump.trim().is_empty(),
                None => dumps.push(Need::firewall(node, backend)),
            }
        }
        // One backend may be unused, but with both empty the commands did not run as root.
        if !has_rules {
            dumps = Backend::BOTH.map(|backend| Need::firewall(node, backend)).into();
        }
        if dumps.len() == Backend::BOTH.len() { &mut self.required } else { &mut self.for_checks }.extend(dumps);
        for (file, need) in [(ROUTES, Need::routes(node)), (ADDRESSES, Need::addresses(node))] {
            self.for_checks.extend(snapshot.file(&node_output(node, file)).is_none().then_some(need));
        }
        Ok(())
    }

    pub(super) fn blocker(&self, snapshot: &Snapshot) -> Option<Finding> {
        if self.required.is_empty() {
            return None;
        }
        let mut message = format!("There is no safe plan without {}.", some_of(self.required.iter().map(Need::name)));
        let mut strays = snapshot.node_folders();
        strays.retain(|name| snapshot.knows(NODE) && snapshot.get(&NODE.named("", name)).is_none());
        if !strays.is_empty() {
            message += &format!(
                " A folder under nodes/ must have its Node's name, and no Node is called {}.",
                some_of(strays)
            );
        }
        let remedy =
            "Run these in the snapshot folder, and plan again. If a node is gone for good, remove it from the cluster.";
        Some(Finding::new(Code::InputMissing, message, remedy).collecting(&self.required))
    }

    pub(super) fn risk(&self) -> Option<Finding> {
        let message = format!(
            "The snapshot lacks {}. Whatever in these clashes with the new range or depends on the old one went unseen.",
            some_of(self.for_checks.iter().map(Need::name))
        );
        let finding = Finding::new(Code::NotChecked, message, "Run these in the snapshot folder, and plan again.");
        (!self.for_checks.is_empty()).then(|| finding.collecting(&self.for_checks))
    }
}
