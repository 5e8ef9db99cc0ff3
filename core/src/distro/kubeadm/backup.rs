//! Plans a backup of the etcd that runs on a control plane, and says how to restore it.

use serde_json::Value;

use super::static_pod::{API_SERVER, ETCD, StaticPod};
use crate::action::{EtcdClient, SaveEtcdSnapshot};
use crate::distro::Backup;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::plan::Step;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, Node};
use crate::text::shell_word;

const MANIFESTS: &str = "/etc/kubernetes/manifests";
const STOPPED_MANIFESTS: &str = "/etc/kubernetes/stopped-manifests";

/// A static pod with its mirror pod, which shows its flags without access to the host.
struct RunningPod {
    pod: StaticPod,
    mirror: Value,
}

impl RunningPod {
    fn find(snapshot: &Snapshot, pod: StaticPod, node: &str) -> Result<Option<Self>> {
        match snapshot.get(&pod.mirror_pod(node)) {
            Some(object) => Ok(Some(Self {
                pod,
                mirror: object.view()?,
            })),
            None => Ok(None),
        }
    }

    fn flag(&self, name: &str) -> Option<String> {
        self.pod.flag_value(&self.mirror, name).map(str::to_owned)
    }
}

/// How the API server in a manifest or a mirror pod connects to etcd.
pub(super) fn etcd_client(api_server: &Value) -> Option<EtcdClient> {
    let flag = |name| API_SERVER.flag_value(api_server, name);
    Some(EtcdClient {
        // etcdctl takes a snapshot from exactly one member.
        endpoint: flag("etcd-servers")?.split(',').next()?.into(),
        ca_file: flag("etcd-cafile")?.into(),
        certificate_file: flag("etcd-certfile")?.into(),
        key_file: flag("etcd-keyfile")?.into(),
    })
}

/// The control planes, with those that are Ready first. etcd may be down on the others.
fn ready_first<'n>(snapshot: &Snapshot, control_planes: &[&'n str]) -> Result<Vec<&'n str>> {
    let mut ready = Vec::new();
    let mut others = Vec::new();
    for &name in control_planes {
        match snapshot.get(&NODE.named("", name)) {
            Some(object) if object.view::<Node>()?.is_ready() => ready.push(name),
            _ => others.push(name),
        }
    }
    Ok([ready, others].concat())
}

/// Plans the backup on the first control plane that runs etcd and whose host was captured. If there
/// is none, the result tells the operator how to save the backup.
pub(super) fn plan(snapshot: &Snapshot, control_planes: &[&str]) -> Result<Backup> {
    let mut why = "The snapshot does not show how the API server connects to etcd.";
    let mut client_flags = Vec::new();
    for node in ready_first(snapshot, control_planes)? {
        let api_server = RunningPod::find(snapshot, API_SERVER, node)?;
        let Some(client) = api_server.and_then(|pod| etcd_client(&pod.mirror)) else {
            continue;
        };
        client_flags = client.etcdctl_flags().into();
        let etcd = RunningPod::find(snapshot, ETCD, node)?;
        let data_folder = etcd.as_ref().and_then(|etcd| etcd.flag("data-dir"));
        let (Some(etcd), Some(data_folder)) = (etcd, data_folder) else {
            why = "etcd runs outside the cluster.";
            continue;
        };
        if !snapshot.has_read_host(node) {
            why = "The snapshot has nothing from a control plane's host, so the targets may not \
                reach one.";
            continue;
        }
        let save = SaveEtcdSnapshot {
            node: node.into(),
            file_name: file_name(snapshot),
            data_folder: data_folder.trim_end_matches('/').into(),
            client,
        };
        let restore = how_to_restore(&save, &etcd, control_planes.len());
        let reason = "If the cluster's objects are damaged beyond what a rollback repairs, they \
            can be restored from this file.";
        let step = Box::new(Step::new("back-up", reason, save));
        return Ok(Backup::ByPlan { step, restore });
    }
    let mut words = vec!["sudo etcdctl".to_owned()];
    words.extend(client_flags.iter().map(|flag| shell_word(flag)));
    words.push("snapshot save before-kuberefit.db".into());
    Ok(Backup::ByHand {
        why: why.into(),
        commands: vec![words.join(" ")],
    })
}

/// A name with the time of the capture, so that the backup of a later plan gets another name.
fn file_name(snapshot: &Snapshot) -> String {
    let mut time = snapshot.captured_at().unwrap_or("backup").to_owned();
    time.retain(|character| character.is_ascii_alphanumeric());
    format!("etcd-{time}.db")
}

fn how_to_restore(
    save: &SaveEtcdSnapshot,
    etcd: &RunningPod,
    control_plane_count: usize,
) -> Finding {
    let node = &save.node;
    let path = save.path();
    let message = "The plan first saves a snapshot of etcd, which only root can read. It holds the \
        cluster's objects, but not the nodes' files. Restoring it loses every change to any object \
        since then.";
    let mut remedy =
        "Restore it only as a last resort, and after rolling back as far as you can. ".to_owned();
    let mut commands = Vec::new();
    if control_plane_count == 1
        && let Some(restore) = restore_commands(save, etcd)
    {
        remedy += &format!(
            "Install etcdutl on {node}, and run these commands there as root. Then restart every \
             kubelet."
        );
        commands = restore;
    } else {
        remedy += "Stop every API server and etcd member, restore each member from this one file \
            with `etcdutl snapshot restore`, and start them again.";
    }
    remedy += " The snapshot also has this run's Lease, which would hold up the next run. Remove \
        it with `kubectl -n kube-system delete lease kuberefit`.";
    let place = Place::object(&NODE.named("", node)).with_detail(path);
    let mut finding = Finding::new(Code::EtcdBackup, message, remedy).at([place]);
    finding.commands = commands;
    finding
}

fn restore_commands(save: &SaveEtcdSnapshot, etcd: &RunningPod) -> Option<Vec<String>> {
    let name = etcd.flag("name")?;
    let peer_url = etcd.flag("initial-advertise-peer-urls")?;
    let cluster = shell_word(&format!("{name}={peer_url}"));
    let name = shell_word(&name);
    let peer_url = shell_word(&peer_url);
    let file = shell_word(&save.path());
    let data = shell_word(&save.data_folder);
    Some(vec![
        format!("mkdir {STOPPED_MANIFESTS} && mv {MANIFESTS}/* {STOPPED_MANIFESTS}"),
        "while pidof etcd kube-apiserver; do sleep 2; done".into(),
        // Without a higher revision, watchers would keep the objects that they have cached. Only
        // the folder `member` is replaced, because the data folder may be a mount point.
        format!(
            "etcdutl snapshot restore {file} --data-dir {data}/restored --name {name} \
             --initial-cluster {cluster} --initial-advertise-peer-urls {peer_url} \
             --bump-revision 1000000000 --mark-compacted \
             && mv -T --backup=numbered {data}/restored/member {data}/member \
             && mv {STOPPED_MANIFESTS}/* {MANIFESTS} && rmdir {STOPPED_MANIFESTS} {data}/restored"
        ),
    ])
}
