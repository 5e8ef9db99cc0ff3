//! What the recipe reads, and what it makes of an input that is missing.

use super::{Cni, Distribution, Setup, support};
use crate::error::Result;
use crate::hostfile::firewall::Backend;
use crate::intent::ChangeCidr;
use crate::plan::{Code, Finding, KUBEADM_CERTIFICATE, MICROK8S_CERTIFICATE, Place};
use crate::platform::microk8s::{self, Host};
use crate::platform::{self, Platform, calico, kubeadm};
use crate::snapshot::views::{
    ADMISSION, BUDGET, CONFIG_MAP, CRON_JOB, DAEMON_SET, DEPLOYMENT, ENDPOINT_SLICE, ENDPOINTS,
    NAMESPACE, NETWORK_POLICY, NODE, POD, SERVICE, SERVICE_CIDR, STATEFUL_SET,
};
use crate::snapshot::{ADDRESSES, Kind, Need, Presence, ROUTES, Snapshot, node_file, node_output};
use crate::text::short_list;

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

pub(crate) fn needs(snapshot: &Snapshot, change: &ChangeCidr) -> Result<Vec<Need>> {
    let inputs = assess(snapshot, change)?;
    Ok([inputs.required, inputs.for_checks, inputs.helpful].concat())
}

pub(super) fn assess(snapshot: &Snapshot, change: &ChangeCidr) -> Result<Inputs> {
    let unknown = |kinds: &[Kind]| -> Vec<Need> {
        kinds
            .iter()
            .filter(|kind| !snapshot.knows(**kind))
            .map(|kind| Need::objects(*kind))
            .collect()
    };
    let (mut required, mut for_checks, mut helpful) = (
        vec![NODE, POD, DAEMON_SET],
        vec![BUDGET, NETWORK_POLICY, DEPLOYMENT, STATEFUL_SET, CRON_JOB],
        Vec::new(),
    );
    let (platform, has_services) = (platform::detect(snapshot)?, !change.services.is_empty());
    let setup = support::detect(snapshot)?.and_then(Result::ok);
    if matches!(platform, Platform::MicroK8s) {
        &mut for_checks
    } else {
        &mut required
    }
    .push(CONFIG_MAP);
    let cidrs = platform::minor(snapshot)?
        .is_some_and(|minor| minor >= 33)
        .then_some(SERVICE_CIDR);
    if has_services {
        &mut required
    } else {
        &mut for_checks
    }
    .extend([NAMESPACE, SERVICE].into_iter().chain(cidrs));
    if has_services {
        for_checks.extend([ENDPOINTS, ENDPOINT_SLICE].iter().chain(&ADMISSION[..2]));
        helpful.push(ADMISSION[2]);
    }
    match setup.map(|setup| setup.cni) {
        Some(Cni::Flannel) => {}
        Some(Cni::Calico) => {
            required.push(calico::POOL);
            for_checks.extend(calico::POLICIES.iter().chain(&calico::OTHER_KINDS));
            helpful.extend(calico::ALLOCATIONS.map(|(kind, _)| kind));
        }
        // So that a blocker can say where the ranges are.
        None => helpful.push(calico::POOL),
    }
    let mut inputs = Inputs {
        required: unknown(&required),
        for_checks: unknown(&for_checks),
        helpful: unknown(&helpful),
    };
    let Some(setup) = setup else {
        return Ok(inputs);
    };
    let planes = kubeadm::control_planes(snapshot)?;
    for host in &microk8s::hosts(snapshot)? {
        let is_plane = planes.contains(&host.name);
        let files = match setup.distribution {
            Distribution::MicroK8s => snap_files(host, setup.cni, has_services),
            Distribution::Kubeadm => kubeadm_files(is_plane, has_services),
        };
        inputs.assess_files(snapshot, host.name, files);
        inputs.assess_outputs(snapshot, host.name, setup, !change.pods.is_empty())?;
    }
    Ok(inputs)
}

/// A node's files: those that it cannot run without, those that it is sure to have, and those that it may have.
type Files = [Vec<String>; 3];

fn snap_files(host: &Host<'_>, cni: Cni, has_services: bool) -> Files {
    let mut essential = vec![microk8s::KUBE_PROXY, microk8s::KUBELET];
    let mut shipped = vec![microk8s::CONTAINERD_ENV, microk8s::CONTROLLER_MANAGER];
    let mut others: Vec<&str> = microk8s::HOLDERS
        .iter()
        .map(|holder| holder.path)
        .chain(microk8s::OTHER_FILES)
        .collect();
    if cni == Cni::Flannel {
        &mut essential
    } else {
        &mut shipped
    }
    .push(microk8s::FLANNEL_CONFIG);
    if !host.is_worker {
        essential.extend(
            [microk8s::API_SERVER]
                .into_iter()
                .chain((cni == Cni::Calico).then_some(microk8s::CNI_MANIFEST)),
        );
        essential.extend(has_services.then_some(microk8s::CSR_TEMPLATE));
        others.extend(has_services.then_some(MICROK8S_CERTIFICATE));
    }
    others.retain(|path| !essential.contains(path) && !shipped.contains(path));
    [essential, shipped, others].map(|paths| paths.into_iter().map(str::to_owned).collect())
}

fn kubeadm_files(is_plane: bool, has_services: bool) -> Files {
    let manifests = [kubeadm::API_SERVER, kubeadm::CONTROLLER_MANAGER].map(kubeadm::manifest_path);
    let essential = manifests
        .into_iter()
        .filter(|_| is_plane)
        .chain(has_services.then(|| kubeadm::KUBELET_CONFIG.into()));
    let others = kubeadm::KUBELET_FLAGS
        .iter()
        .map(|(path, _)| *path)
        .chain(kubeadm::OTHER_FILES);
    [
        essential.collect(),
        Vec::from_iter((is_plane && has_services).then(|| KUBEADM_CERTIFICATE.into())),
        others.map(Into::into).collect(),
    ]
}

/// The blocker for files of kubeadm's in which a plan would find nothing to edit, because they are not whole.
pub(super) fn damaged(snapshot: &Snapshot, change: &ChangeCidr) -> Result<Option<Finding>> {
    let (planes, mut places, mut needs) =
        (kubeadm::control_planes(snapshot)?, Vec::new(), Vec::new());
    for node in snapshot.all(NODE).map(|object| &*object.id.name) {
        let [essential, ..] = kubeadm_files(planes.contains(&node), !change.services.is_empty());
        for path in essential {
            if !kubeadm::is_whole(snapshot, node, &path)? {
                places.push(Place::file(node_file(node, &path), None));
                needs.push(Need::Files {
                    node: node.into(),
                    paths: vec![path],
                });
            }
        }
    }
    let message = "These lack the container or the kind that kubeadm writes in them, so they are cut short or other files.";
    let finding = Finding::new(
        Code::InputMissing,
        message,
        "Run these in the snapshot folder, and plan again.",
    );
    Ok(finding.with_commands_for(&needs).if_found_at(places))
}

impl Inputs {
    fn assess_files(
        &mut self,
        snapshot: &Snapshot,
        node: &str,
        [essential, shipped, others]: Files,
    ) {
        let mut paths = [&essential[..], &shipped, &others].concat();
        paths.retain(|path| match snapshot.presence(node, path) {
            // A copy that failed leaves an empty file, and a node could not run with these empty.
            Presence::There => {
                (essential.contains(path) || *path == microk8s::FLANNEL_CONFIG)
                    && snapshot
                        .file(&node_file(node, path))
                        .is_some_and(|bytes| bytes.trim_ascii().is_empty())
            }
            Presence::Absent => essential.contains(path),
            // One that every node has is likelier forgotten than deleted.
            Presence::TakenAsAbsent => !others.contains(path),
            Presence::Unknown => true,
        });
        if let Some(first) = paths.first() {
            if essential.contains(first) {
                &mut self.required
            } else {
                &mut self.for_checks
            }
            .push(Need::Files {
                node: node.to_owned(),
                paths,
            });
        }
    }

    fn assess_outputs(
        &mut self,
        snapshot: &Snapshot,
        node: &str,
        setup: Setup,
        has_pods: bool,
    ) -> Result<()> {
        let is_flannels = has_pods && setup.cni == Cni::Flannel;
        let (mut dumps, mut has_rules) = (Vec::new(), false);
        for backend in Backend::BOTH {
            match snapshot.firewall(node, backend)? {
                Some((_, dump)) => has_rules |= !dump.trim().is_empty(),
                None => dumps.push(Need::firewall(node, backend)),
            }
        }
        // One backend may be unused, but with both empty the commands did not run as root.
        if !has_rules {
            dumps = Backend::BOTH
                .map(|backend| Need::firewall(node, backend))
                .into();
        }
        let has_rules_to_change =
            is_flannels || (has_pods && setup.distribution == Distribution::MicroK8s);
        if dumps.len() == Backend::BOTH.len() && has_rules_to_change {
            &mut self.required
        } else {
            &mut self.for_checks
        }
        .extend(dumps);
        for (file, need) in [
            (ROUTES, Need::routes(node)),
            (ADDRESSES, Need::addresses(node)),
        ] {
            let list = if is_flannels && file == ADDRESSES {
                &mut self.required
            } else {
                &mut self.for_checks
            };
            list.extend(
                snapshot
                    .file(&node_output(node, file))
                    .is_none()
                    .then_some(need),
            );
        }
        Ok(())
    }

    pub(super) fn blocker(&self, snapshot: &Snapshot) -> Option<Finding> {
        if self.required.is_empty() {
            return None;
        }
        let mut message = format!(
            "There is no safe plan without {}.",
            short_list(self.required.iter().map(Need::name))
        );
        let mut strays = snapshot.node_folders();
        strays.retain(|name| snapshot.knows(NODE) && snapshot.get(&NODE.named("", name)).is_none());
        if !strays.is_empty() {
            message += &format!(
                " A folder under nodes/ must have its Node's name, and no Node is called {}.",
                short_list(strays)
            );
        }
        let remedy = "Run these in the snapshot folder, and plan again. If a node is gone for good, remove it from the cluster.";
        Some(Finding::new(Code::InputMissing, message, remedy).with_commands_for(&self.required))
    }

    pub(super) fn risk(&self) -> Option<Finding> {
        let message = format!(
            "The snapshot lacks {}. Whatever in these clashes with the new range or depends on the old one went unseen.",
            short_list(self.for_checks.iter().map(Need::name))
        );
        let finding = Finding::new(
            Code::NotChecked,
            message,
            "Run these in the snapshot folder, and plan again.",
        );
        (!self.for_checks.is_empty()).then(|| finding.with_commands_for(&self.for_checks))
    }
}
