//! Made-up clusters of these platforms. Each is a kubeadm cluster whose distribution or network is
//! replaced, so it has the same nodes, pods, Services and ranges.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::site::*;

pub(super) const OPERATOR: &str = "operator.tigera.io/v1";
pub(super) const CILIUM: &str = "cilium.io/v2";
pub(super) const K3S_CONFIG: &str = "/etc/rancher/k3s/config.yaml";
pub(super) const K3S_UNIT: &str = "/etc/systemd/system/k3s.service";
pub(super) const K3S_VARIABLES: &str = "/etc/systemd/system/k3s.service.env";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Platform {
    /// The server `a` has its ranges in its configuration file, and `b` is an agent.
    K3s,
    /// `b` is a server too, and has its ranges in its unit.
    K3sWithEtcd,
    /// k3s's own Flannel is off, and Calico was installed from its manifest.
    K3sWithCalico,
    CalicoOperator,
    /// The operator of Calico 3.27.
    OldCalicoOperator,
    CiliumClusterPool,
    CiliumKubernetes,
}

/// The snapshot path of a node's file.
pub(super) fn file(node: &str, path: &str) -> String {
    format!("nodes/{node}/files{path}")
}

/// A unit as k3s's installer writes it.
pub(super) fn k3s_unit(arguments: &[&str]) -> String {
    let mut unit = format!(
        "[Service]\nType=notify\nEnvironmentFile=-{K3S_VARIABLES}\nExecStart=/usr/local/bin/k3s \\\n"
    );
    for argument in arguments {
        unit += &format!("\t{argument} \\\n");
    }
    unit + "\n"
}

impl Platform {
    pub(crate) fn base(self) -> Site {
        Site {
            is_flannel: !matches!(
                self,
                Self::K3sWithCalico | Self::CalicoOperator | Self::OldCalicoOperator
            ),
            ..KUBEADM
        }
    }

    pub(crate) fn cluster(self) -> Cluster {
        self.cluster_from(self.base())
    }

    pub(crate) fn cluster_from(self, site: Site) -> Cluster {
        let mut cluster = site.cluster();
        match self {
            Self::K3s => cluster.run_k3s(site, false),
            Self::K3sWithEtcd => cluster.run_k3s(site, true),
            Self::K3sWithCalico => {
                cluster.run_k3s(site, false);
                return cluster.with_drop_in("a", "network.yaml", "flannel-backend: none\n");
            }
            Self::CalicoOperator => cluster.run_calico_operator("v3.32.1"),
            Self::OldCalicoOperator => cluster.run_calico_operator("v3.27.4"),
            Self::CiliumClusterPool => cluster.run_cilium(site, "cluster-pool"),
            Self::CiliumKubernetes => cluster.run_cilium(site, "kubernetes"),
        }
        cluster
    }
}

impl Cluster {
    fn remove_named(&mut self, names: &[&str]) {
        self.objects
            .retain(|object| !names.contains(&object["metadata"]["name"].as_str().unwrap()));
    }

    /// Gives a host the unit and the files that the installer leaves.
    pub(super) fn install_k3s(&mut self, node: &str, arguments: &[&str]) {
        let listing = format!(
            "Id=k3s.service\nActiveState=active\nFragmentPath={K3S_UNIT}\nDropInPaths=\n\
             EnvironmentFiles={K3S_VARIABLES} (ignore_errors=yes)\n\n"
        );
        self.set(format!("nodes/{node}/k3s-unit"), listing);
        self.set(format!("nodes/{node}/k3s-drop-ins"), "");
        self.set(format!("nodes/{node}/k3s-kubelet-dns"), "");
        self.set(file(node, K3S_UNIT), k3s_unit(arguments));
    }

    /// Adds a drop-in to a host's configuration, and to the listing of that folder.
    pub(super) fn with_drop_in(mut self, node: &str, name: &str, content: &str) -> Self {
        let listing = self.files.get_mut(&format!("nodes/{node}/k3s-drop-ins"));
        *listing.unwrap() += &format!("{name}\n");
        self.with_file(file(node, &format!("{K3S_CONFIG}.d/{name}")), content)
    }

    fn run_k3s(&mut self, site: Site, has_etcd: bool) {
        let [pods, services] = [PODS, SERVICES].map(|ranges| site.ranges_in_use(ranges).join(","));
        self.files.retain(|path, _| !path.contains("/files/"));
        self.objects.retain(|object| object["kind"] != "ConfigMap");
        self.remove_named(&["kube-proxy", "kube-flannel-ds"]);
        let dns = json!({"data": {"clusterDNS": "10.152.183.10"}});
        self.objects
            .push(object("v1", "ConfigMap", "kube-system/cluster-dns", dns));
        self.install_k3s("a", &["server"]);
        self.install_k3s("b", &["agent"]);
        self.set(
            file("a", K3S_CONFIG),
            format!("token: hunter2 # rotated\ncluster-cidr: {pods}\nservice-cidr: '{services}'\n"),
        );
        for name in ["a", "b"] {
            let variables = format!("K3S_TOKEN='hunter2'\nNO_PROXY=localhost,{pods},{services}\n");
            self.set(file(name, K3S_VARIABLES), variables);
            let node = self.get("Node", name);
            node["status"]["nodeInfo"]["kubeletVersion"] =
                format!("v1.{}.2+k3s1", site.minor).into();
            node["metadata"]["finalizers"] = json!(["wrangler.cattle.io/node"]);
            if has_etcd {
                node["metadata"]["labels"] = json!({
                    "node-role.kubernetes.io/control-plane": "true",
                    "node-role.kubernetes.io/etcd": "true",
                });
                node["metadata"]["annotations"]["etcd.k3s.cattle.io/node-name"] =
                    format!("{name}-5f3c").into();
            }
        }
        if has_etcd {
            let arguments = [
                "server",
                "'--token'",
                "'hunter2'",
                "'--cluster-cidr'",
                &format!("'{pods}'"),
                &format!("'--service-cidr={services}'"),
            ];
            self.install_k3s("b", &arguments);
        }
    }

    fn run_calico_operator(&mut self, version: &str) {
        let has_pool_controller = version >= "v3.28";
        let mut entries = Vec::new();
        for pool in &mut self.objects {
            if pool["kind"] != "IPPool" {
                continue;
            }
            pool["spec"]["nodeSelector"] = "all()".into();
            let mut entry = json!({
                "cidr": pool["spec"]["cidr"],
                "blockSize": pool["spec"]["blockSize"],
                "encapsulation": "VXLAN",
                "natOutgoing": "Enabled",
                "nodeSelector": "all()",
            });
            if has_pool_controller {
                entry["name"] = pool["metadata"]["name"].clone();
                let labels = json!({"labels": {"app.kubernetes.io/managed-by": "tigera-operator"}});
                pool["metadata"]["annotations"]["projectcalico.org/metadata"] =
                    labels.to_string().into();
            }
            entries.push(entry);
        }
        let installation = json!({
            "spec": {"variant": "Calico", "calicoNetwork": {"ipPools": entries}},
            "status": {"calicoVersion": version},
        });
        let api_server = json!({"status": {"state": "Ready"}});
        let api = json!({"name": "KUBERNETES_SERVICE_HOST", "value": "10.152.183.1"});
        let container = json!({"name": "calico-node", "env": [api]});
        let agent = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        self.remove_named(&["calico-node"]);
        self.objects.extend([
            object("apps/v1", "DaemonSet", "calico-system/calico-node", agent),
            object(OPERATOR, "Installation", "default", installation),
            object(OPERATOR, "APIServer", "default", api_server),
        ]);
    }

    fn run_cilium(&mut self, site: Site, ipam: &str) {
        let mut settings = json!({"ipam": ipam, "routing-mode": "tunnel"});
        if ipam == "cluster-pool" {
            settings["cluster-pool-ipv4-cidr"] = OLD.into();
            if site.is_dual {
                settings["cluster-pool-ipv6-cidr"] = PODS[1].into();
                settings["cluster-pool-ipv6-mask-size"] = "64".into();
            }
        }
        let container = json!({"name": "cilium-agent", "image": "example.org/cilium:v1.18.2"});
        let agent = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        self.remove_named(&["kube-flannel-cfg", "kube-flannel-ds"]);
        self.objects.extend([
            object("apps/v1", "DaemonSet", "kube-system/cilium", agent),
            object(
                "apps/v1",
                "Deployment",
                "kube-system/cilium-operator",
                json!({}),
            ),
            object(
                "v1",
                "ConfigMap",
                "kube-system/cilium-config",
                json!({"data": settings}),
            ),
        ]);
        for name in ["a", "b"] {
            let blocks = self.get("Node", name)["spec"]["podCIDRs"].clone();
            let spec = json!({"spec": {"ipam": {"podCIDRs": blocks}}});
            self.objects.push(object(CILIUM, "CiliumNode", name, spec));
            self.set(dump(name, "nft"), "");
            let routes = json!([{"dst": blocks[0], "dev": "cilium_host"}]);
            self.set(format!("nodes/{name}/ip-route.json"), routes.to_string());
            let links = self.files.get_mut(&format!("nodes/{name}/ip-addr.json"));
            let links = links.unwrap();
            *links = links.replace("cni0", "cilium_host");
        }
        for kind in [
            "ciliumnetworkpolicies",
            "ciliumclusterwidenetworkpolicies",
            "ciliumcidrgroups",
            "ciliumegressgatewaypolicies",
            "ciliumnodeconfigs",
        ] {
            self.set(format!("cluster/{kind}.yaml"), "kind: List\nitems: []\n");
        }
    }

    pub(super) fn cilium_settings(&mut self) -> &mut Value {
        &mut self.get("ConfigMap", "cilium-config")["data"]
    }
}
