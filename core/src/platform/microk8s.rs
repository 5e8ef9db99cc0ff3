//! MicroK8s: where each node keeps the cluster's ranges, and what reads them.

use std::ops::RangeInclusive;

use ipnet::IpNet;

use super::calico;
use crate::cidr;
use crate::error::{Error, Result};
use crate::hostfile::firewall::Dump;
use crate::hostfile::{env, flags, network};
use crate::manifest::{self, FieldPath, Selector};
use crate::snapshot::views::{NODE, Node};
use crate::snapshot::{Object, ROUTES, Snapshot, node_file, node_output};
use crate::text;

/// The minor versions whose start-up scripts were read.
pub(crate) const KNOWN_MINORS: RangeInclusive<u32> = 19..=36;
/// The comment on the FORWARD rules that a node appends when it starts.
pub(crate) const RULE_COMMENT: &str = "generated for MicroK8s pods";
/// How the names of kube-proxy's chains start.
pub(crate) const PROXY_CHAINS: &str = "KUBE-";
/// Each refresh turns this pod range in kube-proxy's flags into 10.1.0.0/16.
pub(crate) const RANGE_RESET_BY_REFRESH: &str = "10.152.183.0/24";

macro_rules! data {
    ($path:literal) => {
        concat!("/var/snap/microk8s/current/", $path)
    };
}

pub(crate) const KUBE_PROXY: &str = data!("args/kube-proxy");
pub(crate) const KUBELET: &str = data!("args/kubelet");
pub(crate) const API_SERVER: &str = data!("args/kube-apiserver");
pub(crate) const CONTROLLER_MANAGER: &str = data!("args/kube-controller-manager");
pub(crate) const CNI_MANIFEST: &str = data!("args/cni-network/cni.yaml");
pub(crate) const FLANNEL_CONFIG: &str = data!("args/flannel-network-mgr-config");
pub(crate) const CONTAINERD_ENV: &str = data!("args/containerd-env");
pub(crate) const CSR_TEMPLATE: &str = data!("certs/csr.conf.template");
pub(crate) const NO_FLANNEL_LOCK: &str = data!("var/lock/no-flanneld");
pub(crate) const FLANNEL_SUBNET_FILE: &str = "/var/snap/microk8s/common/run/flannel/subnet.env";
/// Where a host under Flannel keeps its block and its pods' leases.
pub(crate) const FLANNEL_STATE: [&str; 2] = [
    "/var/lib/cni/networks/microk8s-flannel-network",
    FLANNEL_SUBNET_FILE,
];
/// The service through which a worker reaches the API servers.
pub(crate) const API_PROXY: &str = "apiserver-proxy";
const WORKER_LOCK: &str = data!("var/lock/clustered.lock");
pub(crate) const NO_REISSUE_LOCK: &str = data!("var/lock/no-cert-reissue");

/// Files that a node may have, beside those that hold the range.
pub(crate) const OTHER_FILES: [&str; 7] = [
    API_SERVER,
    NO_FLANNEL_LOCK,
    WORKER_LOCK,
    NO_REISSUE_LOCK,
    "/etc/microk8s.yaml",
    "/etc/iptables/rules.v4",
    "/etc/ufw/user.rules",
];

/// A process that reads a file when it starts. They restart in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Daemon {
    Containerd,
    ApiServer,
    ControllerManager,
    Kubelet,
    Proxy,
}

/// How a file holds a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Flag(&'static str),
    /// The end of its name, which starts with the family.
    Variable(&'static str),
    /// One entry among the user's own.
    NoProxy,
    FlannelNetwork,
    CalicoManifest,
}

/// A place where a node keeps a range.
#[derive(Clone, Copy)]
pub(crate) struct Holder {
    pub name: &'static str,
    pub path: &'static str,
    pub form: Form,
    pub read_by: &'static [Daemon],
    /// Whether its value shows a range that pods have used. The others often still have the stock one.
    pub is_live: bool,
    pub why: &'static str,
}

/// In the order in which they are edited. `NO_PROXY` is first because its old entry
/// can be told from the user's own only while some other file still shows the old range.
pub(crate) const HOLDERS: [Holder; 8] = [
    Holder {
        name: "containerd-env",
        path: CONTAINERD_ENV,
        form: Form::NoProxy,
        read_by: &[Daemon::Containerd],
        is_live: false,
        why: "containerd must reach the cluster without going through the proxy.",
    },
    Holder {
        name: "environment",
        path: "/etc/environment",
        form: Form::NoProxy,
        read_by: &[Daemon::Containerd, Daemon::ApiServer, Daemon::Kubelet],
        is_live: false,
        why: "Every service of the snap inherits this, and must reach the cluster without going through the proxy.",
    },
    Holder {
        name: "flannel-config",
        path: FLANNEL_CONFIG,
        form: Form::FlannelNetwork,
        read_by: &[],
        is_live: false,
        why: "MicroK8s can take the range for its FORWARD rules from here at each start, even with Calico.",
    },
    Holder {
        name: "cni-env",
        path: data!("args/cni-env"),
        form: Form::Variable("CLUSTER_CIDR"),
        read_by: &[],
        is_live: false,
        why: "If the CNI's settings are generated again, they are generated from this file.",
    },
    Holder {
        name: "cni-manifest",
        path: CNI_MANIFEST,
        form: Form::CalicoManifest,
        read_by: &[],
        is_live: false,
        why: "MicroK8s can apply this file again, and a stale copy on any node would bring the old range back.",
    },
    Holder {
        name: "kubelet",
        path: KUBELET,
        form: Form::Flag("pod-cidr"),
        read_by: &[Daemon::Kubelet],
        is_live: false,
        why: "MicroK8s can take the range for its FORWARD rules from this flag at each start.",
    },
    Holder {
        name: "controller-manager",
        path: CONTROLLER_MANAGER,
        form: Form::Flag("cluster-cidr"),
        read_by: &[Daemon::ControllerManager],
        is_live: true,
        why: "The controller manager must agree with the other components on the pod range.",
    },
    Holder {
        name: "kube-proxy",
        path: KUBE_PROXY,
        form: Form::Flag("cluster-cidr"),
        read_by: &[Daemon::Proxy],
        is_live: true,
        why: "kube-proxy masquerades Service traffic that comes from outside this range.",
    },
];

pub(crate) const ENVIRONMENT: Holder = HOLDERS[1];

/// The like for the Services' range.
pub(crate) const SERVICE_HOLDERS: [Holder; 5] = [
    HOLDERS[0],
    ENVIRONMENT,
    Holder {
        form: Form::Variable("SERVICE_CIDR"),
        ..HOLDERS[3]
    },
    Holder {
        form: Form::Flag("service-cluster-ip-range"),
        why: "All of the control plane must agree on the range.",
        ..HOLDERS[6]
    },
    Holder {
        name: "api-server",
        path: API_SERVER,
        form: Form::Flag("service-cluster-ip-range"),
        read_by: &[Daemon::ApiServer],
        is_live: true,
        why: "All of the control plane must agree on the range.",
    },
];

/// The variable of `cni-env` for a range's family.
pub(crate) fn variable(end: &str, family: IpNet) -> String {
    format!("IPv{}_{end}", if family.addr().is_ipv4() { 4 } else { 6 })
}

impl Holder {
    /// Where a YAML or JSON file has the range.
    pub(crate) fn field(&self, family: IpNet) -> Option<(Option<Selector>, FieldPath)> {
        match self.form {
            Form::FlannelNetwork => Some((None, FieldPath::of("Network"))),
            Form::CalicoManifest => {
                let agent = calico::agent();
                Some((
                    Some(Selector {
                        kind: agent.kind,
                        name: agent.name,
                    }),
                    calico::pool_variable(family),
                ))
            }
            _ => None,
        }
    }

    /// The ranges that the file names, at least those of this family. A `NO_PROXY` list names none for certain.
    pub(crate) fn ranges(&self, text: &str, family: IpNet) -> Result<Vec<IpNet>> {
        match (self.form, self.field(family)) {
            (Form::Flag(name), _) => flag_ranges(text, name),
            (Form::Variable(end), _) => {
                let name = &variable(end, family);
                let entries = env::lists(text, name)?.concat().into_iter();
                entries
                    .map(|entry| {
                        range(&text[entry.clone()], name, text::line_at(text, entry.start))
                    })
                    .collect()
            }
            (_, Some((document, field))) => {
                let found = manifest::find_string(text, document.as_ref(), &field)?
                    .filter(|(value, _)| !value.is_empty());
                found
                    .into_iter()
                    .map(|(value, line)| range(&value, &field.to_string(), line))
                    .collect()
            }
            _ => Ok(Vec::new()),
        }
    }
}

/// The ranges in the use of a flag that counts.
pub(crate) fn flag_ranges(text: &str, name: &str) -> Result<Vec<IpNet>> {
    let Some(flag) = flags::value(text, name).filter(|flag| !flag.value.is_empty()) else {
        return Ok(Vec::new());
    };
    flag.value
        .split(',')
        .map(|part| range(part, &format!("--{name}"), flag.line))
        .collect()
}

fn range(value: &str, setting: &str, line: usize) -> Result<IpNet> {
    cidr::parse_with_host_bits(value)
        .map(|range| range.trunc())
        .map_err(|error| {
            Error::new(
                error.code(),
                format!("{setting}: {error}. Mend it on the node, and collect the file again"),
            )
            .on_line(line)
        })
}

/// The ranges that a running kube-proxy takes for the pods', by the traffic that it masquerades.
pub(crate) fn proxy_ranges(dump: &Dump<'_>) -> Vec<IpNet> {
    let marks = dump.rules.iter().filter(|rule| {
        rule.chain.starts_with(PROXY_CHAINS) && rule.text.ends_with("-j KUBE-MARK-MASQ")
    });
    let sources = marks
        .flat_map(|rule| rule.matches())
        .filter(|each| each.negated && each.option == "-s");
    sources
        .filter_map(|source| cidr::parse(&source.value).ok())
        .collect()
}

pub(super) fn runs(snapshot: &Snapshot, name: &str, node: &Node) -> bool {
    node.metadata.labels.contains_key("microk8s.io/cluster")
        || snapshot.file(&node_file(name, KUBELET)).is_some()
}

/// A Node, as MicroK8s runs it.
pub(crate) struct Host<'s> {
    pub name: &'s str,
    pub object: &'s Object,
    pub node: Node,
    pub is_worker: bool,
}

pub(crate) fn hosts(snapshot: &Snapshot) -> Result<Vec<Host<'_>>> {
    let mut hosts = Vec::new();
    for object in snapshot.all(NODE) {
        let (name, node): (&str, Node) = (&object.id.name, object.view()?);
        let is_worker = snapshot.file(&node_file(name, WORKER_LOCK)).is_some()
            || node
                .metadata
                .labels
                .contains_key("node.kubernetes.io/microk8s-worker");
        hosts.push(Host {
            name,
            object,
            node,
            is_worker,
        });
    }
    Ok(hosts)
}

/// The order of restarts: if a setting does not work, the control planes are as they were.
pub(crate) fn workers_first<'h, 's>(
    hosts: impl IntoIterator<Item = &'h Host<'s>>,
) -> Vec<&'h Host<'s>> {
    let mut hosts: Vec<&Host<'_>> = hosts.into_iter().collect();
    hosts.sort_by_key(|host| !host.is_worker);
    hosts
}

impl Host<'_> {
    fn is_before(&self, minor: u32) -> bool {
        self.node.minor().is_some_and(|own| own < minor)
    }

    /// The snap service that a daemon runs in on this node, if it runs here.
    pub(crate) fn service(&self, daemon: Daemon) -> Option<&'static str> {
        Some(match daemon {
            Daemon::ApiServer | Daemon::ControllerManager if self.is_worker => return None,
            Daemon::Containerd => "containerd",
            _ if !self.is_before(21) => "kubelite",
            Daemon::ApiServer => "apiserver",
            Daemon::ControllerManager => "controller-manager",
            Daemon::Kubelet => "kubelet",
            Daemon::Proxy => "proxy",
        })
    }

    /// From 1.22 the snap signals containerd alone; before, systemd ends every container with it.
    pub(crate) fn containerd_takes_containers_down(&self) -> bool {
        self.is_before(22)
    }

    /// Before 1.23 the datastore is part of the API server, and goes down with it.
    pub(crate) fn api_server_holds_datastore(&self) -> bool {
        self.is_before(23)
    }

    /// Before 1.25, a worker has Traefik in its place, which tries an API server again at once.
    pub(crate) fn has_api_proxy(&self) -> bool {
        self.is_worker && !self.is_before(25)
    }

    /// Whether `microk8s refresh-certs` can make the API server's certificate anew from its template.
    pub(crate) fn reissues_on_request(&self) -> bool {
        !self.is_before(22)
    }

    /// Up to 1.26, the addresses of Flannel's bridge and tunnel are in the certificate.
    pub(crate) fn certifies_flannels_addresses(&self) -> bool {
        self.is_before(27)
    }

    /// Whether a change of the certificate's template or addresses makes the node reissue it, and restart its containers.
    pub(crate) fn reacts_to_new_addresses(&self, snapshot: &Snapshot) -> Result<bool> {
        let names_an_address = |text: &str| {
            Ok(text.contains("--advertise-address") || text.contains("--bind-address"))
        };
        let is_bound =
            snapshot.read_node_file(self.name, API_SERVER, names_an_address)? == Some(true);
        // The lock came with 1.21.
        let is_locked = !self.is_before(21)
            && snapshot
                .file(&node_file(self.name, NO_REISSUE_LOCK))
                .is_some();
        let path = node_output(self.name, ROUTES);
        let has_default_route = snapshot
            .file(&path)
            .map_or(Ok(true), network::has_default_route);
        Ok(!self.is_worker
            && !is_locked
            && !is_bound
            && has_default_route.map_err(|error| error.in_file(path))?)
    }

    /// The file from which each start takes the range for the FORWARD rules.
    pub(crate) fn rule_source(&self, snapshot: &Snapshot) -> Result<&'static str> {
        for (path, flag) in self.searched_flags() {
            if snapshot
                .read_node_file(self.name, path, |text| flag_ranges(text, flag))?
                .is_some_and(|ranges| !ranges.is_empty())
            {
                return Ok(path);
            }
        }
        Ok(FLANNEL_CONFIG)
    }

    /// Whether a start searches this file for the range with `grep`, which matches comments too.
    pub(crate) fn greps(&self, snapshot: &Snapshot, path: &str) -> Result<bool> {
        let source = self.rule_source(snapshot)?;
        let searched: Vec<&str> = self.searched_flags().map(|(path, _)| path).collect();
        Ok(searched
            .split_inclusive(|each| *each == source)
            .next()
            .is_some_and(|reached| reached.contains(&path)))
    }

    fn searched_flags(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        [(KUBE_PROXY, "cluster-cidr"), (KUBELET, "pod-cidr")]
            .into_iter()
            .skip(usize::from(self.is_before(28)))
    }

    /// Whether the next refresh replaces `cni.yaml` with the stock one, as it does for two Calico versions.
    pub(crate) fn refresh_resets_manifest(&self, snapshot: &Snapshot) -> bool {
        let manifest = String::from_utf8_lossy(
            snapshot
                .file(&node_file(self.name, CNI_MANIFEST))
                .unwrap_or_default(),
        );
        manifest.contains("calico/node:v3.21.")
            || (manifest.contains("calico/node:v3.19.") && self.is_before(24))
    }
}

pub(crate) fn unit(service: &str) -> String {
    format!("snap.microk8s.daemon-{service}.service")
}

/// Whether nothing reads the file: a backup, a used launch configuration, or a copy under a snap revision's number.
pub(crate) fn is_inert(path: &str) -> bool {
    let revision = path
        .strip_prefix("/var/snap/microk8s/")
        .and_then(|rest| rest.split('/').next());
    revision.is_some_and(|revision| !["current", "common"].contains(&revision))
        || [
            ".backup",
            ".bak",
            ".orig",
            ".old",
            "~",
            ".applied",
            "/flannel/subnet.env",
        ]
        .iter()
        .any(|end| path.ends_with(end))
}
