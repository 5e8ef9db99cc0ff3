//! The pods' range in kubeadm's settings and in the Nodes, and under Flannel on each host.
//!
//! A controller manager that allocates blocks crashes at its start if one Node's is outside its range. So allocation is
//! off while the Nodes move. `kubeadm-config` changes last: until then, it tells a later plan what the range was.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde_json::Value;

use super::blocks::Blocks;
use super::flannel::{self, Agent, Network, Turn};
use super::pods::Pods;
use super::shift::{self, Shift};
use super::space::{self, Space};
use super::{Cni, calico_nodes, files, forward, kube_proxy, local_pods, steps, summary, support};
use crate::cidr;
use crate::error::Result;
use crate::hostfile::flags;
use crate::intent::ChangeCidr;
use crate::jobs::cordon;
use crate::manifest::FieldPath;
use crate::plan::{
    Action, Code, Condition, Draft, FLANNEL_SUBNET, FieldEdit, FieldEdits, Finding, Move,
    RollbackStep, Step, Use,
};
use crate::platform::kubeadm::{self, API_SERVER, CONTROLLER_MANAGER, Change, Home};
use crate::snapshot::views::{NODE, POD, Pod};
use crate::snapshot::{Object, Snapshot};
use crate::text::{counted, short_list};

const ALLOCATE: &str = "allocate-node-cidrs";

struct Survey<'s> {
    snapshot: &'s Snapshot,
    cni: Cni,
    planes: Vec<&'s str>,
    shifts: Vec<Shift>,
    blocks: Blocks<'s>,
    /// Each node, with the ranges in the rules of its running kube-proxy.
    proxies: Vec<(&'s str, BTreeSet<IpNet>)>,
    /// The same for Flannel's rules.
    flannels: BTreeMap<&'s str, Vec<IpNet>>,
    /// Under Flannel, the pods with an address to leave.
    pods: Pods<'s>,
    has_dns: bool,
    /// Whether a controller manager allocates blocks, and whether one would after an upgrade.
    allocates: [bool; 2],
    /// Whether a setting or a rule still shows an old range.
    is_underway: bool,
}

/// For each of these fields, this change.
pub(super) fn changes<'c>(
    fields: Vec<FieldPath>,
    change: &'c dyn Fn(&Value) -> Value,
) -> Vec<Change<'c>> {
    fields.into_iter().map(|field| (field, change)).collect()
}

/// The steps that follow the edit of a static pod's manifest. The caller places them.
pub(super) struct StaticPodRestart {
    pub wait: Step,
    pub undo_edit: Option<RollbackStep>,
    pub undo_wait: Option<RollbackStep>,
}

/// Edits a static pod's manifest. `lasting` are changes of the same edit that a rollback keeps.
pub(super) fn restart(
    name: &str,
    why: &str,
    (node, component): (&str, &str),
    changes: &[Change<'_>],
    lasting: Option<FieldEdit>,
    draft: &mut Draft,
) -> Result<Option<StaticPodRestart>> {
    let home = Home::manifest(node, component);
    let reversible = home.field_edits(draft.state(), changes)?;
    let all: Vec<FieldEdit> = reversible.iter().cloned().chain(lasting).collect();
    let steps = |fields: Vec<FieldEdit>| {
        let edit = Step::new(name, why, home.action(draft.state(), fields.clone())?);
        let object = POD.named("kube-system", &format!("{component}-{node}"));
        let changed = Action::wait(
            Condition::Changed {
                object,
                edits: FieldEdits {
                    within: None,
                    fields,
                },
            },
            10,
        );
        Some((
            edit,
            Step::new(
                &format!("await-{name}@{node}"),
                "The kubelet restarts it.",
                changed,
            ),
        ))
    };
    let Some((edit, wait)) = steps(all) else {
        return Ok(None);
    };
    let (edit_to_undo, wait_to_undo) = steps(reversible).unzip();
    let id = draft.push(edit)?;
    let undo_wait = wait_to_undo
        .and_then(|wait| wait.undo())
        .map(|undo| undo.step.triggered_by([&id]));
    Ok(Some(StaticPodRestart {
        wait,
        undo_edit: edit_to_undo.and_then(|edit| edit.undo()),
        undo_wait,
    }))
}

/// Like [`restart`] on every control plane, one after another. Gives the rollback's entries, in order.
fn restart_all(
    name: &str,
    why: &str,
    survey: &Survey<'_>,
    (component, changes): (&str, &[Change<'_>]),
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let mut undo = Vec::new();
    for node in &survey.planes {
        if let Some(steps) = restart(name, why, (node, component), changes, None, draft)? {
            draft.push(steps.wait)?;
            undo.splice(..0, steps.undo_edit.into_iter().chain(steps.undo_wait));
        }
    }
    Ok(undo)
}

pub(super) fn edit(
    name: &str,
    why: &str,
    home: &Home,
    changes: &[Change<'_>],
    draft: &mut Draft,
) -> Result<Option<RollbackStep>> {
    home.edit(draft.state(), changes)?
        .map(|action| draft.edit(Step::new(name, why, action)))
        .transpose()
}

pub(super) fn plan(
    snapshot: &Snapshot,
    change: &ChangeCidr,
    cni: Cni,
    draft: &mut Draft,
) -> Result<Vec<Shift>> {
    let survey = Survey::take(snapshot, change, cni, draft)?;
    if cni == Cni::Flannel {
        draft.raise(survey.pods.check());
        if let Some(home) = Home::flannel(snapshot)
            && home
                .ranges(snapshot, &kubeadm::flannel_fields())?
                .is_empty()
        {
            let message = "Flannel's range is not in the net-conf.json of a ConfigMap that its DaemonSet mounts.";
            draft.raise([Finding::new(
                Code::Unsupported,
                message,
                "Use the tool that installed it.",
            )
            .at([home.place()])]);
        }
    }
    if !draft.is_blocked() {
        write(&survey, draft)?;
    }
    if draft.steps().next().is_some() {
        draft.raise(support::unready(snapshot)?);
        draft.raise(cordon::finalizers(
            survey
                .blocks
                .moving()
                .filter_map(|(name, _)| snapshot.get(&NODE.named("", name))),
        )?);
        describe(&survey, draft)?;
    }
    if cni == Cni::Flannel {
        for shift in survey
            .shifts
            .iter()
            .filter(|shift| shift.new.addr().is_ipv4() && survey.is_underway)
        {
            draft.raise(forward::refused(snapshot, shift.new)?);
        }
    }
    Ok(survey.shifts)
}

impl<'s> Survey<'s> {
    fn take(
        snapshot: &'s Snapshot,
        change: &ChangeCidr,
        cni: Cni,
        draft: &mut Draft,
    ) -> Result<Self> {
        let (planes, mut proxies) = (kubeadm::control_planes(snapshot)?, Vec::new());
        let settings: Vec<IpNet> = kubeadm::pod_ranges(snapshot)?
            .into_iter()
            .map(|(range, _)| range)
            .collect();
        let (mut shown, mut flannels) = (settings.clone(), BTreeMap::new());
        for node in snapshot.all(NODE).map(|object| &*object.id.name) {
            let own = kube_proxy::running_ranges(snapshot, node, &change.pods)?;
            let ruled: Vec<IpNet> = flannel::ruled(snapshot, node)?
                .into_iter()
                .flat_map(|(_, ranges)| ranges)
                .collect();
            shown.extend(ruled.iter().chain(&own));
            flannels.insert(node, ruled);
            proxies.push((node, own));
        }
        let managers = planes
            .iter()
            .map(|node| Home::manifest(node, CONTROLLER_MANAGER).read(snapshot))
            .collect::<Result<Vec<_>>>()?;
        let cluster = Home::cluster().read(snapshot)?;
        let stored = kubeadm::extra("controllerManager", ALLOCATE)
            .iter()
            .find_map(|field| field.get(&cluster)?.as_str());
        let allocates = [
            managers.iter().any(|own| {
                kubeadm::flag_value(own, CONTROLLER_MANAGER, ALLOCATE).is_some_and(flags::is_true)
            }),
            stored.map_or(
                cluster["networking"]["podSubnet"].is_string(),
                flags::is_true,
            ),
        ];

        let (mut shifts, mut blocks, mut is_underway) = (Vec::new(), Blocks::of(snapshot)?, false);
        for &new in &change.pods {
            if cni == Cni::Flannel && !settings.iter().any(|range| cidr::same_family(*range, new)) {
                draft.raise([support::no_such_family(new, "pods")]);
                continue;
            }
            let mut shift = Shift::new(new, Use::Pods, shown.iter().copied());
            is_underway |= !shift.old.is_empty();
            shift
                .old
                .extend(Shift::new(new, Use::Pods, change.previous.iter().copied()).old);
            let space = Space::of(
                snapshot,
                change,
                (new, &shift.old),
                space::services(snapshot)?,
            )?;
            shift.outside = space.outside();
            if cni == Cni::Flannel {
                draft.raise(space.check());
                let old = Vec::from_iter(shift.old.iter().copied());
                draft.summary().address_space.extend(space.picture(
                    &old,
                    Use::Pods,
                    old.is_empty(),
                ));
                draft.summary().title = summary::title(change, &old);
            }
            if cni == Cni::Flannel || allocates.contains(&true) {
                draft.raise(blocks.assign(
                    &shift,
                    managers.first().unwrap_or(&Value::Null),
                    &space,
                ));
            }
            shifts.push(shift);
        }
        let (mut pods, mut has_dns, mut count) = (Pods::none(snapshot)?, false, 0);
        for object in snapshot.all(POD).filter(|_| cni == Cni::Flannel) {
            let pod: Pod = object.view()?;
            has_dns |= pod.serves_dns();
            let addresses = pod.addresses();
            count += usize::from(!addresses.is_empty());
            let leaves = |new: &IpNet| {
                addresses
                    .iter()
                    .any(|own| cidr::same_family((*own).into(), *new) && !new.contains(own))
            };
            if change.pods.iter().any(leaves)
                && !crate::platform::calico::bypasses_pools(&pod.metadata.annotations)
            {
                pods.add(object, pod);
            }
        }
        pods.drain(snapshot)?;
        draft.summary().subject = summary::subject(snapshot, "kubeadm", "Flannel", count)?;
        is_underway |= blocks.moving().next().is_some();
        Ok(Self {
            snapshot,
            cni,
            planes,
            shifts,
            blocks,
            proxies,
            flannels,
            pods,
            has_dns,
            allocates,
            is_underway,
        })
    }

    fn network(&self) -> Result<Network<'static>> {
        let before = Home::flannel(self.snapshot)
            .map(|home| home.ranges(self.snapshot, &kubeadm::flannel_fields()))
            .transpose()?;
        let mut network = Network {
            moves: Vec::new(),
            back: Vec::new(),
            edits: Vec::new(),
            paths: &["/var/lib/cni/networks/cbr0", FLANNEL_SUBNET],
        };
        for shift in self.shifts.iter().filter(|_| self.cni == Cni::Flannel) {
            let mut old = shift.old.clone();
            for address in self.pods.addresses.iter().copied().map(IpNet::from) {
                if cidr::same_family(address, shift.new)
                    && !old
                        .iter()
                        .chain([&shift.new])
                        .any(|own| own.contains(&address))
                {
                    old.insert(cidr::around(address));
                }
            }
            network.moves.push(Move {
                old: old.into_iter().collect(),
                new: shift.new,
            });
            let former = before
                .iter()
                .flatten()
                .map(|(range, _)| *range)
                .find(|own| cidr::same_family(*own, shift.new) && *own != shift.new);
            network.back.extend(former.map(|former| Move {
                old: vec![shift.new],
                new: former,
            }));
        }
        Ok(network)
    }
}

fn write(survey: &Survey<'_>, draft: &mut Draft) -> Result<()> {
    let Survey {
        snapshot, shifts, ..
    } = survey;
    let (moved, exempt) = (
        |value: &Value| shift::all_moved(shifts, value),
        |value: &Value| shift::all_exempt(shifts, value),
    );
    let (off, on) = (
        |_: &Value| Value::from(format!("--{ALLOCATE}=false")),
        |_: &Value| Value::from(format!("--{ALLOCATE}=true")),
    );
    let allocation = || kubeadm::flag(CONTROLLER_MANAGER, ALLOCATE);
    let recreates = survey.blocks.moving().next().is_some();
    let is_paused = survey.is_underway && survey.allocates == [false, true];

    draft.phase("Stop the allocation of blocks", None);
    let why = "While one Node's block is outside its range, a controller manager that allocates crashes at its start.";
    let pause = changes(
        if recreates && survey.allocates[0] {
            allocation()
        } else {
            Vec::new()
        },
        &off,
    );
    let unpause = restart_all(
        "pause-allocation",
        why,
        survey,
        (CONTROLLER_MANAGER, &pause),
        draft,
    )?;

    let mut network = survey.network()?;
    let behind = match survey.cni {
        Cni::Flannel => flannel::behind(
            snapshot,
            &Vec::from_iter(shifts.iter().map(|shift| shift.new)),
            &survey.pods.nodes,
        )?,
        Cni::Calico => BTreeSet::new(),
    };
    let is_lost =
        survey.cni == Cni::Flannel && network.back.is_empty() && (recreates || !behind.is_empty());
    let no_way_back =
        is_lost.then_some("Flannel's settings no longer have the range that these nodes are in.");
    draft.phase("Move one node at a time", no_way_back);
    let why =
        "Each of its pods reads this when it starts, and fails if its Node's block is outside.";
    let home = Home::flannel(snapshot).filter(|_| survey.cni == Cni::Flannel);
    let restore_flannel = home
        .map(|home| {
            edit(
                "edit-flannel",
                why,
                &home,
                &changes(kubeadm::flannel_fields(), &moved),
                draft,
            )
        })
        .transpose()?
        .flatten();
    network.edits.extend(
        restore_flannel
            .iter()
            .flat_map(|undo| undo.triggers.clone()),
    );
    // Workers go first: if the move does not work, the control planes are as they were.
    let mut nodes: Vec<&Object> = snapshot.all(NODE).collect();
    nodes.sort_by_key(|object| survey.planes.contains(&&*object.id.name));
    let mut calico_returns = Vec::new();
    let mut turns = Vec::new();
    for &object in &nodes {
        let name = &*object.id.name;
        let blocks = survey
            .blocks
            .0
            .get(name)
            .filter(|[before, after]| before != after);
        match survey.cni {
            Cni::Calico if blocks.is_some() || is_paused => {
                let peer = nodes
                    .iter()
                    .map(|other| &*other.id.name)
                    .find(|other| *other != name);
                calico_returns.push(calico_nodes::take(object, blocks, peer, draft)?);
            }
            Cni::Calico => {}
            Cni::Flannel => {
                let resets = blocks.is_some() || behind.contains(name);
                let has_new_rules = shifts
                    .iter()
                    .all(|shift| survey.flannels[name].contains(&shift.new));
                let is_current = network.edits.is_empty() && (!survey.is_underway || has_new_rules);
                let agent = kubeadm::flannel_agent(snapshot).filter(|_| resets || !is_current);
                let agent = agent.map(|owner| Agent::DaemonSet(owner.clone()));
                let restarts_kubelet = blocks.is_some() || (is_paused && resets);
                turns.push(Turn {
                    object,
                    blocks,
                    resets,
                    agent,
                    restarts_kubelet,
                });
            }
        }
    }
    let is_touched = turns.iter().any(|turn| turn.agent.is_some());
    let mut return_nodes: Vec<RollbackStep> = calico_returns.into_iter().rev().flatten().collect();
    return_nodes.extend(network.take_turns(turns, &survey.pods, no_way_back, draft)?);

    draft.phase("Give kube-proxy and the control plane the new range", None);
    let restore_proxy = proxy(survey, &moved, draft)?;
    let mut manager = [
        changes(kubeadm::flag(CONTROLLER_MANAGER, "cluster-cidr"), &moved),
        changes(kubeadm::no_proxy(CONTROLLER_MANAGER), &exempt),
    ]
    .concat();
    manager.extend(changes(
        if is_paused || !pause.is_empty() {
            allocation()
        } else {
            Vec::new()
        },
        &on,
    ));
    let why = "A Node that joins is to get a block of the new range.";
    let mut restore_planes = restart_all(
        "edit-controller-manager",
        why,
        survey,
        (CONTROLLER_MANAGER, &manager),
        draft,
    )?;
    let server = changes(kubeadm::no_proxy(API_SERVER), &exempt);
    restore_planes.splice(
        ..0,
        restart_all(
            "edit-api-server",
            "It must reach pods without the proxy.",
            survey,
            (API_SERVER, &server),
            draft,
        )?,
    );
    let restore_files = files::environments(shifts, draft)?;

    draft.phase("Remove the old range", None);
    for (ranges, shift) in network.moves.iter().zip(shifts).filter(|_| is_touched) {
        draft.push(steps::probe(
            &format!("probe-after-move{}", shift.suffix()),
            "Nothing is deleted unless this passes.",
            ranges,
            survey.has_dns,
        ))?;
    }
    let mut prune_new = Vec::new();
    for object in nodes.iter().filter(|_| survey.cni == Cni::Flannel) {
        prune_new.extend(network.prune(snapshot, (&object.id.name, is_touched), shifts, draft)?);
    }
    let why = "An upgrade writes the manifests anew from this, and would bring the old range back.";
    let restore_config = edit(
        "edit-kubeadm-config",
        why,
        &Home::cluster(),
        &changes(kubeadm::pod_fields(), &moved),
        draft,
    )?;

    draft.add_rollback(
        restore_config
            .into_iter()
            .chain(restore_files.into_iter().rev())
            .chain(restore_planes)
            .chain(restore_proxy),
    );
    draft.add_rollback(restore_flannel.into_iter().chain(return_nodes));
    let probe = network.back.first().map(|back| {
        steps::probe(
            "undo-probe",
            "The old range must work again.",
            back,
            survey.has_dns,
        )
    });
    draft.add_rollback(
        probe
            .map(|step| step.triggered_by(&network.edits))
            .into_iter()
            .chain(prune_new)
            .chain(unpause),
    );
    Ok(())
}

/// Sets kube-proxy's range and replaces its pods. Gives the rollback's entries, in order.
fn proxy(
    survey: &Survey<'_>,
    moved: &dyn Fn(&Value) -> Value,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let field = [FieldPath::of("clusterCIDR")];
    let before = Home::proxy().ranges(survey.snapshot, &field)?;
    let why = "kube-proxy masquerades Service traffic that comes from outside this range.";
    let undo = edit(
        "edit-kube-proxy",
        why,
        &Home::proxy(),
        &changes(field.into(), moved),
        draft,
    )?;
    let is_set = |new: &IpNet| {
        before
            .iter()
            .any(|(range, _)| cidr::same_family(*range, *new))
    };
    let new: Vec<IpNet> = survey
        .shifts
        .iter()
        .map(|shift| shift.new)
        .filter(is_set)
        .collect();
    let may_run_with_old = survey
        .proxies
        .iter()
        .any(|(_, running)| new.iter().any(|new| !running.contains(new)));
    let is_outdated = undo.is_some() || (survey.is_underway && may_run_with_old);
    // While it goes by interfaces it does not use the range, and it restarts when that is put back.
    if !is_outdated || local_pods::is_switched(survey.snapshot)? {
        return Ok(Vec::from_iter(undo));
    }
    kube_proxy::restart(
        "restart-kube-proxy",
        undo,
        &kube_proxy::rewrites(survey.snapshot, &new)?,
        draft,
    )
}

fn describe(survey: &Survey<'_>, draft: &mut Draft) -> Result<()> {
    let has = |start: &str| draft.steps().any(|step| step.id.starts_with(start));
    let (resets, blocks) = (
        has("vacate"),
        short_list(
            survey
                .blocks
                .moving()
                .map(|(name, [_, after])| format!("{} for {name}", after.join(","))),
        ),
    );
    let changes = summary::lines([
        (
            !blocks.is_empty(),
            format!("Nodes are deleted and made again with new blocks, and with no reset or join: {blocks}."),
        ),
        (
            has("edit-"),
            "The range in kubeadm-config, kube-proxy's settings, the controller managers' manifests and any NO_PROXY."
                .into(),
        ),
        (has("edit-flannel"), "Flannel's ConfigMap and, on each host, what it has made for the old range.".into()),
    ]);
    let restarts = summary::lines([
        (
            has("pause-allocation") || has("edit-controller-manager"),
            "The controller managers, one at a time.".into(),
        ),
        (
            has("edit-api-server"),
            "The API servers, one at a time.".into(),
        ),
        (
            has("restart-kube-proxy"),
            "kube-proxy on every node.".into(),
        ),
        (
            has("restart-flannel") || has("restart-kubelet"),
            "On one node at a time, its network's agent or its kubelet, or both.".into(),
        ),
        (
            resets,
            format!(
                "{}, node by node and within their disruption budgets. A pod may be evicted more than once.",
                counted(survey.pods.count(), "pod")
            ),
        ),
    ]);
    let mut disruption = summary::lines([(
        has("edit-controller-manager"),
        "No pod is replaced while a controller manager restarts.".into(),
    )]);
    disruption.extend(survey.pods.disruption());
    if has("restart-flannel") {
        draft.raise(flannel::outage(survey.snapshot, resets)?);
    }
    if survey.cni == Cni::Calico && !blocks.is_empty() {
        disruption.push(calico_nodes::DISRUPTION.into());
        draft.raise([calico_nodes::offer_to_keep_nodes()]);
    }
    let summary = draft.summary();
    (summary.changes, summary.restarts, summary.disruption) = (changes, restarts, disruption);
    summary.survives = vec!["Restarts, reboots and `kubeadm upgrade`.".into()];
    summary.lost_to = vec!["Applying the network's manifest or chart again, or a kubeadm configuration file of your own, with the old range in it.".into()];
    Ok(())
}
