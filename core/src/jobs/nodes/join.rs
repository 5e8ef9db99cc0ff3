//! The recipe for `JoinNode`.

use super::host::{self, task};
use super::identity::{self, CREATE, JOINED};
use super::kubeadm::{CA, FLAGS, Host};
use super::{Inputs, unsupported};
use crate::error::Result;
use crate::hostfile::network;
use crate::intent::JoinNode;
use crate::jobs::cordon::CORDON;
use crate::plan::{Action, Code, Draft, Finding, Join, Place, Step, Target, Task};
use crate::platform::{self, Platform};
use crate::snapshot::views::{CONFIG_MAP, NAMESPACE, NODE, Node, POD};
use crate::snapshot::{ADDRESSES, MACHINE_ID, Need, Snapshot, node_file, node_output};
use crate::taint::Taint;
use crate::text::counted;

pub(in crate::jobs) fn join(
    snapshot: &Snapshot,
    intent: &JoinNode,
    draft: &mut Draft,
) -> Result<Vec<Need>> {
    let (name, mut inputs) = (&intent.name, Inputs::new(snapshot));
    let summary = draft.summary();
    summary.title = format!("Join {name} as a worker");
    summary.survives = vec!["Reboots, upgrades, and cloud-init.".into()];
    summary.lost_to = vec!["Deleting the Node takes its labels with it.".into()];
    inputs.require(&[NODE, CONFIG_MAP]);
    inputs.want(&[NAMESPACE, POD]);
    match (
        snapshot.get(&NODE.named("", name)),
        platform::detect(snapshot)?,
    ) {
        _ if inputs.stops(draft) => {}
        (Some(object), _)
            if object
                .view::<Node>()?
                .metadata
                .annotations
                .contains_key(JOINED) =>
        {
            identity::resume(snapshot, object, draft)?
        }
        (Some(taken), _) => {
            let finding = Finding::new(
                Code::NameTaken,
                format!("There is already a Node {name}."),
                "Choose another name.",
            );
            draft.raise([finding.at([Place::object(&taken.id)])]);
        }
        (None, Platform::Other("kubeadm")) => plan(&mut inputs, intent, draft)?,
        (None, other) => draft.raise([unsupported(other.name(), "join a node only on kubeadm")]),
    }
    Ok(inputs.finish(draft))
}

fn plan(inputs: &mut Inputs<'_>, intent: &JoinNode, draft: &mut Draft) -> Result<()> {
    let (snapshot, name) = (inputs.snapshot, &*intent.name);
    draft.summary().subject = format!("kubeadm, {}.", counted(snapshot.all(NODE).count(), "node"));
    host::ask(inputs, name);
    inputs.require_files(name, &[MACHINE_ID]);
    inputs.output((name, ADDRESSES), &["ip", "-j", "addr"], true)?;
    let host = Host::ask(inputs, name, None)?;
    if inputs.stops(draft) {
        return Ok(());
    }
    let taints: Vec<Taint> = intent
        .taints
        .iter()
        .map(|typed| typed.parse())
        .collect::<Result<_>>()?;
    let Some(mut join) = host.join(snapshot, (name, name), None, taints.clone(), draft)? else {
        return Ok(());
    };
    join.machine_id = snapshot.read_node_file(name, MACHINE_ID, machine_id)?;
    draft.raise(in_use(snapshot, &host, &join)?);
    // A join that fails is reset before the next try, on any host.
    draft.raise(host.losses(snapshot, name, Vec::new())?);
    let is_member = snapshot.file(&node_file(name, CA)).is_some();
    if is_member {
        let message = "The host has been a node of this cluster, and is reset first. Whatever still runs there is stopped, and its emptyDir data is lost. Local volumes that name its old Node are not carried over.";
        draft.raise([Finding::new(
            Code::HostReset,
            message,
            "Check that this is the right host.",
        )
        .at([Place::file(node_file(name, CA), None)])]);
        draft
            .summary()
            .restarts
            .push("Every container on the host is stopped.".into());
    }

    let join = Box::new(join);
    draft.phase("Check that the host can join", None);
    draft.push(task(
        "try-join",
        name,
        "What a join would refuse must show while there is a way back.",
        Task::TryJoin {
            join: join.clone(),
            is_member,
        },
    ))?;
    draft.phase(
        "Join",
        Some("To take the node out again, drain it, reset it and delete its Node."),
    );
    let marks = [
        (JOINED.to_owned(), "true".to_owned()),
        (CORDON.to_owned(), "lift".to_owned()),
    ]
    .into();
    let create = Action::Create {
        manifest: identity::manifest(name, intent.labels.clone(), &marks, &taints),
    };
    draft.push(Step::new(
        CREATE,
        "It has its labels and taints from the start, and is cordoned until it has been checked.",
        create,
    ))?;
    draft
        .summary()
        .changes
        .push(format!("The Node {name} is made, and its host joins."));
    if is_member {
        draft.push(task(
            "reset",
            name,
            "A join refuses a host that has an old one's files.",
            Task::Reset {
                cri_socket: join.cri_socket.clone(),
            },
        ))?;
    }
    // Someone may have reset it by hand, which leaves no other sign.
    draft.push(host::clear_network(name))?;
    host::rename(snapshot, name, name, draft)?;
    draft.push(task(
        "join",
        name,
        "The token goes by standard input, and is revoked afterwards.",
        Task::Join { join },
    ))?;
    identity::open(
        snapshot,
        Target::created(NODE.named("", name), CREATE),
        "lift",
        (None, &[]),
        draft,
    )
}

/// The host has no Node to be known by, so a wrong line in the targets shows only in what it is.
fn in_use(snapshot: &Snapshot, host: &Host, join: &Join) -> Result<Option<Finding>> {
    let (name, path) = (&*join.name, node_output(&join.name, ADDRESSES));
    let held = network::addresses(snapshot.file(&path).unwrap_or_default())
        .map_err(|error| error.in_file(&path))?;
    let refusal =
        |message: String, remedy: &str| Ok(Some(Finding::new(Code::HostInUse, message, remedy)));
    for object in snapshot.all(NODE) {
        let addresses = object.view::<Node>()?.status.addresses;
        if let Some(shared) = addresses.iter().find(|own| {
            held.iter()
                .any(|held| own.address.parse() == Ok(held.address.addr()))
        }) {
            return refusal(
                format!(
                    "The host of {name} has the address {} of {}.",
                    shared.address, object.id
                ),
                "Mend the targets, or use RenameNode.",
            );
        }
    }
    match snapshot.read_node_file(name, CA, crate::join::ca_hash)? {
        _ if host.runs_control_plane() => refusal(
            format!("The host of {name} runs a control plane."),
            "Mend the targets, or reset it yourself.",
        ),
        Some(hash) if !join.ca_hashes.contains(&hash) => refusal(
            format!("The host of {name} has another cluster's CA."),
            "Mend the targets, or take it out of that cluster and reset it yourself.",
        ),
        None if snapshot.file(&node_file(name, FLAGS)).is_some() => refusal(
            format!(
                "The host of {name} has been a node, but has no {CA} that shows of which cluster."
            ),
            "Mend the targets, or reset it yourself.",
        ),
        _ => Ok(None),
    }
}

fn machine_id(text: &str) -> Result<String> {
    let id = text.trim_start_matches('\u{feff}').trim();
    match id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Ok(id.to_owned()),
        false => Err(crate::Error::new(
            "snapshot-invalid",
            "this is not 32 hexadecimal digits; copy it from the host again",
        )),
    }
}
