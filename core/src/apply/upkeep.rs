//! Reissues the API server's certificate, and clears what Flannel has left of a range.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::attempt::{Verdict, conflict};
use super::membership::{Context, MICROK8S, file, in_vain, run};
use super::request::{Operation, Query};
use crate::error::Result;
use crate::hostfile::firewall::{Backend, Dump};
use crate::hostfile::{certificate, flannel, network};
use crate::plan::{Chore, Issuer, is_shed, readdress};
use crate::snapshot::views::{Described, NODE};
use crate::snapshot::{ADDRESSES, ROUTES, Snapshot, node_file, node_output};
use crate::text;

/// Takes the folder and the name of the copies. kubeadm keeps a certificate that it finds, and renews one with the names
/// that it had, so it is given an empty folder. The pair in use is replaced only once there is another.
const ISSUE: &str = r#"set -e; cd "$1"; umask 077; rm -rf kuberefit; mkdir kuberefit; trap 'rm -rf kuberefit' EXIT
ln -s ../ca.crt ../ca.key kuberefit/
kubeadm init phase certs apiserver --config /dev/stdin
chmod 644 kuberefit/apiserver.crt
for part in key crt; do cp -p "apiserver.$part" "apiserver.$part.$2"; done
chmod 600 "apiserver.key.$2"
for part in key crt; do mv -f "kuberefit/apiserver.$part" .; done
sync ."#;
const RESTORE: &str = r#"set -e; cd "$1"; for part in key crt; do mv -f "apiserver.$part.$2" "apiserver.$part"; done; sync ."#;
/// Takes a file. Prints each of MicroK8s's units for the API server that is active, and has started since its last change.
const RESTARTED_SINCE: &str = r#"export TZ=UTC
for unit in snap.microk8s.daemon-kubelite snap.microk8s.daemon-apiserver; do
  systemctl is-active --quiet "$unit" || continue
  started=$(systemctl show --property=ExecMainStartTimestamp "$unit")
  [ "$(date -d "${started#*=}" +%s)" -lt "$(stat -c %Y "$1")" ] || echo "$unit"
done"#;
const RESTARTED: &str = "restarted";
const FOLDER: &str = "/etc/kubernetes/pki";

fn copies(address: IpAddr) -> String {
    format!("before-{address}").replace(':', "-")
}

fn program(backend: Backend, range: IpNet, verb: &str) -> String {
    let name = format!("{backend}-{verb}");
    if range.addr().is_ipv4() {
        name
    } else {
        name.replace("iptables", "ip6tables")
    }
}

fn family(range: IpNet) -> &'static str {
    if range.addr().is_ipv4() { "-4" } else { "-6" }
}

pub(super) fn queries(node: &str, chore: &Chore) -> Vec<Query> {
    match chore {
        Chore::Certify {
            issuer: issuer @ Issuer::Watcher {},
            ..
        }
        | Chore::Uncertify {
            issuer: issuer @ Issuer::Watcher {},
            ..
        } => {
            let restarted = Query::output(
                node,
                RESTARTED,
                &["sh", "-c", RESTARTED_SINCE, "sh", issuer.path()],
            );
            // The file is read first, so that the restart is one that came after what was read.
            vec![file(node, issuer.path()), restarted]
        }
        Chore::Certify { issuer, .. } => vec![file(node, issuer.path())],
        Chore::Uncertify { address, issuer } => {
            vec![
                file(node, issuer.path()),
                file(node, &format!("{}.{}", issuer.path(), copies(*address))),
            ]
        }
        Chore::Shed { ranges } => vec![
            Query::output(node, ADDRESSES, &["ip", "-j", "addr"]),
            Query::output(node, ROUTES, &["ip", family(ranges.new), "-j", "route"]),
            Query::get(&NODE.named("", node)),
        ],
        Chore::Prune { old, backends, .. } => {
            let dumps = backends
                .iter()
                .map(|backend| program(*backend, *old, "save"));
            let routes = Query::output(node, ROUTES, &["ip", family(*old), "-j", "route"]);
            dumps
                .map(|program| Query::output(node, &program, &[&program]))
                .chain([routes])
                .collect()
        }
    }
}

pub(super) fn decide(chore: &Chore, seen: &Snapshot, context: &Context<'_>) -> Result<Verdict> {
    let node = context.node;
    let names = |issuer: &Issuer| {
        let path = node_file(node, issuer.path());
        seen.file(&path)
            .map(certificate::names)
            .transpose()
            .map_err(|error| error.in_file(path))
    };
    let script = |script: &str, address: IpAddr, input: String| {
        run(
            node,
            &["sh", "-c", script, "sh", FOLDER, &copies(address)],
            input,
        )
    };
    let ops = match chore {
        Chore::Certify { address, issuer } | Chore::Uncertify { address, issuer } => {
            let (names, is_wanted) = (names(issuer)?, matches!(chore, Chore::Certify { .. }));
            let copy = seen.file(&node_file(
                node,
                &format!("{}.{}", issuer.path(), copies(*address)),
            ));
            match (issuer, names) {
                (_, Some(names)) if names.contains(&address.to_string()) == is_wanted => {
                    // It writes the certificate first, and some seconds later stops everything.
                    if seen
                        .file(&node_output(node, RESTARTED))
                        .is_some_and(|units| units.trim_ascii().is_empty())
                    {
                        return Ok(Verdict::Wait(
                            "MicroK8s has reissued its certificate, and has yet to restart".into(),
                        ));
                    }
                    Vec::new()
                }
                (Issuer::Watcher {}, _) => {
                    return Ok(Verdict::Wait("MicroK8s has yet to reissue its certificate; `microk8s refresh-certs --cert server.crt` forces that".into()));
                }
                (Issuer::Refresh {}, _) => {
                    vec![run(
                        node,
                        &[MICROK8S, "refresh-certs", "--cert", "server.crt"],
                        String::new(),
                    )]
                }
                (_, None) => return Err(conflict(context.step, issuer.path(), "no such file")),
                (
                    Issuer::Kubeadm {
                        settings,
                        advertised,
                    },
                    Some(names),
                ) if is_wanted => {
                    vec![script(
                        ISSUE,
                        *address,
                        configuration(node, settings, *advertised, (names, *address)),
                    )]
                }
                // With no copy, the certificate had the address before the plan.
                (Issuer::Kubeadm { .. }, _) => copy
                    .map(|_| script(RESTORE, *address, String::new()))
                    .into_iter()
                    .collect(),
            }
        }
        Chore::Shed { ranges } => {
            let all =
                network::addresses(seen.file(&node_output(node, ADDRESSES)).unwrap_or_default())?;
            let delete = |own: &network::Address| {
                run(
                    node,
                    &[
                        "ip",
                        "addr",
                        "delete",
                        &own.address.to_string(),
                        "dev",
                        &own.device,
                    ],
                    String::new(),
                )
            };
            // The routes go first: with a tunnel's last address, the kernel would take them away by itself.
            let mut ops = stray_route_deletions(node, ranges.new, seen)?;
            ops.extend(all.iter().filter(|own| is_shed(own, ranges)).map(delete));
            ops
        }
        Chore::Prune {
            old,
            new,
            backends,
            routes,
        } => {
            let mut ops = Vec::new();
            for backend in backends {
                let dump = seen
                    .file(&node_output(node, &program(*backend, *old, "save")))
                    .unwrap_or_default();
                ops.extend(deletion(
                    node,
                    &program(*backend, *old, "restore"),
                    &Dump::parse(&text::decode(dump)?)?,
                    *old,
                ));
            }
            let all = network::routes(seen.file(&node_output(node, ROUTES)).unwrap_or_default())?;
            let stale = all
                .iter()
                .filter(|route| *routes && flannel::is_stale(route, *old, *new));
            let delete = |route: &network::Route| {
                run(
                    node,
                    &[
                        "ip",
                        family(*old),
                        "route",
                        "delete",
                        &route.destination.to_string(),
                    ],
                    String::new(),
                )
            };
            ops.into_iter().chain(stale.map(delete)).collect()
        }
    };
    match (ops.is_empty(), context.is_through) {
        (true, _) => Ok(Verdict::Done(None)),
        (_, true) => Err(in_vain(context)),
        _ => Ok(Verdict::Act(ops, None)),
    }
}

/// A running flanneld knows its own Node only by the podCIDR with which it started. It takes the Node that was made
/// again for a peer, and routes the host's own podCIDR away from the bridge. No later flanneld removes that route.
fn stray_route_deletions(node: &str, range: IpNet, seen: &Snapshot) -> Result<Vec<Operation>> {
    let Some(object) = seen.get(&NODE.named("", node)) else {
        return Ok(Vec::new());
    };
    if !flannel::uses_pod_cidr(&object.view::<Described>()?.metadata.annotations) {
        return Ok(Vec::new());
    }
    let pod_cidrs: Vec<IpNet> = readdress::addresses(&object.view()?)
        .iter()
        .filter_map(|text| text.parse().ok())
        .collect();
    let mut ops = Vec::new();
    for route in network::routes(seen.file(&node_output(node, ROUTES)).unwrap_or_default())? {
        let Some(gateway) = route.gateway else {
            continue;
        };
        if pod_cidrs.contains(&route.destination) && range.contains(&route.destination) {
            let (destination, gateway) = (route.destination.to_string(), gateway.to_string());
            let command = [
                "ip",
                family(range),
                "route",
                "delete",
                &destination,
                "via",
                &gateway,
                "dev",
                &route.device,
            ];
            ops.push(run(node, &command, String::new()));
        }
    }
    Ok(ops)
}

fn deletion(node: &str, program: &str, dump: &Dump<'_>, range: IpNet) -> Option<Operation> {
    let rules = flannel::rules_of(dump, range);
    let tables = rules
        .chunk_by(|one, next| one.table == next.table)
        .map(|rules| {
            let lines: String = rules
                .iter()
                .map(|rule| format!("-D {} {}\n", rule.chain, rule.text))
                .collect();
            format!("*{}\n{lines}COMMIT\n", rules[0].table)
        });
    (!rules.is_empty()).then(|| run(node, &[program, "--wait", "--noflush"], tables.collect()))
}

/// The names are those of the certificate in use, which may have some that kubeadm was never told of.
fn configuration(
    node: &str,
    settings: &Value,
    advertised: IpAddr,
    (mut names, address): (Vec<String>, IpAddr),
) -> String {
    names.push(address.to_string());
    let mut cluster = settings.clone();
    json_patch::merge(
        &mut cluster,
        &json!({
            "kind": "ClusterConfiguration",
            "certificatesDir": format!("{FOLDER}/kuberefit"),
            "apiServer": {"certSANs": names},
        }),
    );
    // The socket is not used. Without one, kubeadm would look for a runtime, and refuse to choose between two.
    let init = json!({
        "apiVersion": settings["apiVersion"],
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": advertised},
        "nodeRegistration": {"name": node, "criSocket": "unix:///run/containerd/containerd.sock"},
    });
    format!("---\n{init}\n---\n{cluster}\n")
}
