//! The recipe for `RenameNode`.

use super::host::{self, task};
use super::identity::{self, CREATE, HOSTNAME_LABEL, RENAMED_FROM};
use super::kubeadm::{FLAGS, Host};
use super::{Inputs, drain, journal_needed, microk8s, unsupported, volumes};
use crate::error::Result;
use crate::intent::RenameNode;
use crate::jobs::cordon::CORDON;
use crate::plan::{Action, Code, Draft, Finding, Place, Step, Target, Task};
use crate::platform::{self, Platform};
use crate::snapshot::views::{CLAIM, CONFIG_MAP, NAMESPACE, NODE, Node, POD, VOLUME};
use crate::snapshot::{Need, Object, Snapshot, node_file};
use crate::text::{self, counted, short_list};

/// Their controllers find a machine by its Node's name.
const NAMING_CLOUDS: [&str; 3] = ["aws", "gce", "azure"];

pub(in crate::jobs) fn rename(
    snapshot: &Snapshot,
    intent: &RenameNode,
    draft: &mut Draft,
) -> Result<Vec<Need>> {
    let (
        RenameNode {
            node: old,
            new_name: new,
            ..
        },
        mut inputs,
    ) = (intent, Inputs::new(snapshot));
    let summary = draft.summary();
    summary.title = format!("Rename the node {old} to {new}");
    summary.survives = vec!["Reboots, upgrades, and cloud-init.".into()];
    summary.lost_to =
        vec!["Configuration management or DHCP can set the hostname back. Change the name there, and in DNS.".into()];
    inputs.require(&[NODE]);
    inputs.want(&[NAMESPACE]);
    match [old, new].map(|name| snapshot.get(&NODE.named("", name))) {
        _ if inputs.stops(draft) => {}
        [Some(object), None] => plan(&mut inputs, object, new, draft)?,
        [None, Some(object)]
            if object
                .view::<Node>()?
                .metadata
                .annotations
                .get(RENAMED_FROM)
                == Some(old) =>
        {
            inputs.want(&[POD]);
            identity::resume(snapshot, object, draft)?;
        }
        [Some(_), Some(taken)] => {
            let finding = Finding::new(
                Code::NameTaken,
                format!("There is already a Node {new}."),
                "Choose another name.",
            );
            draft.raise([finding.at([Place::object(&taken.id)])]);
        }
        [None, _] => {
            let names = || snapshot.all(NODE).map(|object| &*object.id.name);
            let meant = text::near_miss(old, names()).map_or_else(
                || format!("The Nodes are {}.", short_list(names())),
                |name| format!("Did you mean {name}?"),
            );
            let remedy = format!(
                "{meant} If a rename has deleted it, resume that with its journal. If someone else has, use JoinNode."
            );
            draft.raise([Finding::new(
                Code::NoSuchNode,
                format!("No Node is called {old}, and none says that it was."),
                remedy,
            )]);
        }
    }
    Ok(inputs.finish(draft))
}

fn plan(inputs: &mut Inputs<'_>, object: &Object, new: &str, draft: &mut Draft) -> Result<()> {
    let (snapshot, old, node): (_, &str, Node) = (inputs.snapshot, &object.id.name, object.read()?);
    let is_kubeadm = match platform::detect(snapshot)? {
        Platform::MicroK8s => false,
        Platform::Other("kubeadm") => true,
        Platform::Unknown if !snapshot.knows(CONFIG_MAP) => {
            inputs.require(&[CONFIG_MAP]);
            return Ok(());
        }
        other => {
            draft.raise([unsupported(
                other.name(),
                "rename a node only on kubeadm and MicroK8s",
            )]);
            return Ok(());
        }
    };
    draft.summary().subject = format!(
        "{}, {}.",
        if is_kubeadm { "kubeadm" } else { "MicroK8s" },
        counted(snapshot.all(NODE).count(), "node")
    );
    let has_role = ["control-plane", "master"].iter().any(|role| {
        node.metadata
            .labels
            .contains_key(&format!("node-role.kubernetes.io/{role}"))
    });
    draft.raise(
        (is_kubeadm && has_role)
            .then(|| control_plane(object))
            .into_iter()
            .chain(cloud(object)?),
    );
    let by_microk8s = if is_kubeadm {
        None
    } else {
        microk8s::steps(snapshot, object, new, draft)?
    };
    if draft.is_blocked() {
        return Ok(());
    }
    drain::ask(inputs);
    host::ask(inputs, old);
    inputs.want(&[VOLUME, CLAIM]);
    let kubeadm = is_kubeadm
        .then(|| Host::ask(inputs, old, Some(&node)))
        .transpose()?;
    if inputs.stops(draft) {
        return Ok(());
    }

    let names = [
        old,
        node.metadata
            .labels
            .get(HOSTNAME_LABEL)
            .map_or(old, String::as_str),
    ];
    let labels = identity::labels(&node, old, new);
    let (drain, volumes) = (
        drain::preview(snapshot, &names, draft)?,
        volumes::find(
            snapshot,
            &names,
            [(old, &node.metadata.labels), (new, &labels)],
            draft,
        )?,
    );
    draft.raise(crate::jobs::cordon::finalizers([object])?);
    if !node.is_ready() {
        let message = format!("{old} is not Ready, so its pods may never finish being evicted.");
        draft.raise([
            Finding::new(Code::NodeNotReady, message, "Repair it first.")
                .at([Place::object(&object.id)]),
        ]);
    }
    draft.phase("Check that the host can join", None);
    let (out, join) = match (kubeadm, by_microk8s) {
        (Some(host), _) => {
            draft.raise(host.runs_control_plane().then(|| control_plane(object)));
            draft.raise(host.losses(snapshot, old, drain.mirrors)?);
            if node.metadata.annotations.contains_key(CORDON)
                && snapshot.file(&node_file(old, FLAGS)).is_none()
            {
                draft.raise([journal_needed(format!(
                    "A rename has reset {old}, and its kubelet's flags are gone."
                ))]);
            }
            let Some(join) = host.join(
                snapshot,
                (old, new),
                Some(&node),
                identity::own_taints(&node),
                draft,
            )?
            else {
                return Ok(());
            };
            let (join, why) = (
                Box::new(join),
                "What a join would refuse must show while there is a way back.",
            );
            draft.push(task(
                "try-join",
                old,
                why,
                Task::TryJoin {
                    join: join.clone(),
                    is_member: true,
                },
            ))?;
            let out = vec![
                task(
                    "reset",
                    old,
                    "The kubelet's certificate has the old name.",
                    Task::Reset {
                        cri_socket: join.cri_socket.clone(),
                    },
                ),
                Step::new(
                    "delete-node",
                    "Only now: a kubelet that restarted would bring it back.",
                    Action::Delete {
                        target: Target::of(object),
                    },
                ),
                host::clear_network(old),
            ];
            (
                out,
                task(
                    "join",
                    old,
                    "The token goes by standard input, and is revoked afterwards.",
                    Task::Join { join },
                ),
            )
        }
        (None, Some(steps)) => steps,
        (None, None) => return Ok(()),
    };

    draft.phase("Empty the node", None);
    let mut undo = Vec::new();
    for step in identity::cordon(object)?
        .into_iter()
        .chain(volumes.iter().filter_map(volumes::Volume::retain))
    {
        undo.push(draft.edit(step)?);
    }
    draft.add_rollback(undo.into_iter().rev());
    draft.push(drain.step)?;

    draft.phase(
        "Leave, and take the new name",
        Some("The host loses its credentials, and the old Node is deleted."),
    );
    // The new Node follows the old at once, so that no other is given its podCIDR.
    let mut out = out.into_iter();
    out.by_ref()
        .take(2)
        .try_for_each(|step| draft.push(step).map(drop))?;
    let why = "It has the old one's labels, annotations, taints and podCIDR, and is cordoned until it has been checked.";
    draft.push(Step::new(
        CREATE,
        why,
        Action::Create {
            manifest: identity::successor(object, new)?,
        },
    ))?;
    out.try_for_each(|step| draft.push(step).map(drop))?;
    draft.summary().changes.push(format!(
        "The Node {old} is deleted. {new} takes its labels, annotations, taints, podCIDR and any cordon."
    ));
    host::rename(snapshot, old, new, draft)?;
    draft.phase("Carry the volumes over", Some("The old name is gone."));
    volumes
        .iter()
        .try_for_each(|volume| volume.carry(&names, new, draft))?;
    if !volumes.is_empty() {
        draft.summary().changes.push(format!(
            "Made again for the new name, with data and claims: {}.",
            counted(volumes.len(), "local volume")
        ));
    }
    draft.phase("Join", Some("The old name is gone."));
    draft.push(join)?;
    let target = Target::created(NODE.named("", new), CREATE);
    identity::open(
        snapshot,
        target,
        crate::jobs::cordon::mark(&node),
        (Some(old), &drain.stranded),
        draft,
    )
}

fn control_plane(object: &Object) -> Finding {
    let message = format!(
        "{} is a control plane. A reset destroys its etcd member and, if it is the only one, all the cluster's data and its CA.",
        object.id.name
    );
    let remedy = "Join a new control plane under the new name, see that etcd is healthy with it, and then remove this one. That takes a controlPlaneEndpoint.";
    Finding::new(Code::ControlPlane, message, remedy).at([Place::object(&object.id)])
}

fn cloud(object: &Object) -> Result<Option<Finding>> {
    let id = object.read::<serde_json::Value>()?["spec"]["providerID"].clone();
    let Some((cloud, _)) = id.as_str().and_then(|id| id.split_once("://")) else {
        return Ok(None);
    };
    let finding = match NAMING_CLOUDS.contains(&cloud) {
        true => Finding::new(
            Code::NameFixed,
            format!(
                "On {cloud}, the cloud dictates a Node's name, and deletes a Node that it cannot find."
            ),
            "Give the node a label, and keep its name.",
        ),
        false => Finding::new(
            Code::CloudProvider,
            format!(
                "The provider {cloud} knows this node. If it looks machines up by name, it will delete the new Node."
            ),
            "Rename the machine there first, or check that it goes by providerID, which is kept.",
        ),
    };
    Ok(Some(finding.at([Place::object(&object.id)])))
}
