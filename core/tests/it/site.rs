//! Made-up clusters of each distribution and network that can move its ranges.

use kuberefit::{Intent, Plan};
use serde_json::{Value, json};

use crate::cluster::*;

pub(crate) const PODS: [&str; 2] = ["10.1.0.0/16", "fd01::/56"];
pub(crate) const SERVICES: [&str; 2] = ["10.152.183.0/24", "fd98::/108"];
pub(crate) const MANAGER: &str =
    "nodes/a/files/etc/kubernetes/manifests/kube-controller-manager.yaml";
pub(crate) const SERVER: &str = "nodes/a/files/etc/kubernetes/manifests/kube-apiserver.yaml";
pub(crate) const TEMPLATE: &str = "nodes/a/files/var/snap/microk8s/current/certs/csr.conf.template";

const CALICO_CONFIG: &str =
    "{\n  \"mtu\": __CNI_MTU__,\n  \"ipam\": {\n    \"type\": \"calico-ipam\"\n  }\n}";
pub(crate) const ADD_IPV6: &str = "pods: fd02::/56\nservices: fd99::/112";

pub(crate) fn kubelet_flags(node: &str) -> String {
    format!("nodes/{node}/files/var/lib/kubelet/kubeadm-flags.env")
}

/// Describes a test cluster. Its control plane is `a`, and its worker is `b`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub is_kubeadm: bool,
    pub is_flannel: bool,
    pub is_dual: bool,
    pub minor: u32,
}

pub(crate) const KUBEADM: Site = Site {
    is_kubeadm: true,
    is_flannel: true,
    is_dual: false,
    minor: 34,
};
pub(crate) const MICROK8S: Site = Site {
    is_kubeadm: false,
    is_flannel: false,
    ..KUBEADM
};

/// A `ChangeCidr` intent with these fields.
pub(crate) fn change(fields: &str) -> Intent {
    format!("kind: ChangeCidr\n{fields}").parse().unwrap()
}

pub(crate) fn service(name: &str, addresses: &[&str], mut spec: Value) -> Value {
    spec["clusterIP"] = addresses[0].into();
    spec["clusterIPs"] = json!(addresses);
    object(
        "v1",
        "Service",
        name,
        json!({"metadata": {"labels": {"team": "shop"}}, "spec": spec}),
    )
}

/// The rules that flanneld writes for its range: one in the filter table, then one in the nat
/// table.
pub(crate) fn flannel_rules(range: &str) -> [String; 2] {
    [
        format!("-A FLANNEL-FWD -s {range} -j ACCEPT\n"),
        format!("-A POSTROUTING -s {range} -m comment --comment \"flanneld masq\" -j MASQUERADE\n"),
    ]
}

fn static_pod(name: &str, flags: &[String], no_proxy: &str) -> String {
    let flags: String = flags
        .iter()
        .map(|flag| format!("    - --{flag}\n"))
        .collect();
    format!(
        "kind: Pod\nspec:\n  containers:\n  - command:\n    - {name}\n{flags}    env: # by hand\n    - {{name: HTTPS_PROXY, value: 'http://ops:hunter2@proxy'}}\n    \
         - name: NO_PROXY\n      value: {no_proxy}\n    name: {name}\n"
    )
}

impl Site {
    /// The IPv4 range, and also the IPv6 range if the cluster is dual-stack.
    pub(crate) fn ranges_in_use(self, ranges: [&str; 2]) -> Vec<String> {
        ranges[..1 + usize::from(self.is_dual)]
            .iter()
            .map(|&range| range.to_owned())
            .collect()
    }

    pub(crate) fn cluster(self) -> Cluster {
        let mut cluster = Cluster::new(self.minor, &[("a", false), ("b", true)]);
        for kind in [
            "endpoints",
            "endpointslices",
            "validatingwebhookconfigurations",
            "mutatingwebhookconfigurations",
            "daemonsets",
        ] {
            cluster.set(format!("cluster/{kind}.yaml"), "kind: List\nitems: []\n");
        }
        for (name, last, spec) in [
            ("default/kubernetes", "1", json!({})),
            (
                "kube-system/kube-dns",
                "10",
                json!({"selector": {"k8s-app": "kube-dns"}}),
            ),
            (
                "shop/web",
                "77",
                json!({"selector": {"app": "web"}, "type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}),
            ),
        ] {
            let addresses = [format!("10.152.183.{last}"), format!("fd98::{last}")];
            // The `kubernetes` Service has one address even in a dual-stack cluster.
            let count = if self.is_dual && last != "1" { 2 } else { 1 };
            cluster.objects.push(service(
                name,
                &addresses.each_ref().map(String::as_str)[..count],
                spec,
            ));
        }
        if self.minor >= 33 {
            let spec = json!({"spec": {"cidrs": self.ranges_in_use(SERVICES)}});
            cluster.objects.push(object(
                "networking.k8s.io/v1",
                "ServiceCIDR",
                "kubernetes",
                spec,
            ));
        }
        for (index, node) in ["a", "b"].into_iter().enumerate() {
            let pod = cluster.get("Pod", &format!("web-{index}"));
            pod["spec"]["nodeName"] = node.into();
            if self.is_dual {
                pod["status"]["podIPs"]
                    .as_array_mut()
                    .unwrap()
                    .push(json!({"ip": format!("fd01:0:0:{index}::5")}));
            }
        }
        if self.is_dual && !self.is_flannel {
            cluster.objects.push(pool("default-ipv6-ippool", PODS[1]));
            cluster.get("IPPool", "default-ipv6-ippool")["spec"]["blockSize"] = 122.into();
        }
        if self.is_flannel {
            self.under_flannel(&mut cluster);
        }
        if self.is_kubeadm {
            self.kubeadm(&mut cluster)
        } else {
            self.microk8s(&mut cluster)
        }
        if self.is_dual {
            cluster.add_ipv6_outputs();
        }
        cluster
    }

    fn under_flannel(self, cluster: &mut Cluster) {
        cluster
            .objects
            .retain(|object| object["apiVersion"] != CALICO && object["kind"] != "DaemonSet");
        cluster.files.retain(|path, _| !path.ends_with("cni.yaml"));
        for (index, node) in ["a", "b"].into_iter().enumerate() {
            cluster.get("Node", node)["metadata"]["annotations"] =
                json!({"example.org/asset": node});
            let link = |name: &str, local: String| json!({"ifname": name, "addr_info": [{"local": local, "prefixlen": 24}]});
            let links = [
                link("eth0", format!("192.168.1.{}", 10 + index)),
                link("cni0", format!("10.1.{index}.1")),
            ];
            cluster.set(
                format!("nodes/{node}/ip-addr.json"),
                json!(links).to_string(),
            );
            let other = json!({"dst": format!("10.1.{}.0/24", 1 - index), "gateway": format!("192.168.1.{}", 11 - index), "dev": "eth0"});
            cluster.set(
                format!("nodes/{node}/ip-route.json"),
                json!([{"dst": format!("10.1.{index}.0/24"), "dev": "cni0"}, other]).to_string(),
            );
            let [accept, masquerade] = flannel_rules(OLD);
            let masquerade = format!("*nat\n{masquerade}COMMIT\n");
            let mut rules = "-A FORWARD -s 192.168.50.0/24 -j ACCEPT\n".to_owned();
            if !self.is_kubeadm {
                rules += &microk8s_rules(OLD);
            }
            rules += &accept;
            cluster.set(dump(node, "nft"), filter(&rules) + &masquerade);
        }
    }

    fn microk8s(self, cluster: &mut Cluster) {
        let [pods, services] = [PODS, SERVICES].map(|ranges| self.ranges_in_use(ranges).join(","));
        cluster.set(
            TEMPLATE,
            "[ alt_names ]\nDNS.1 = kubernetes\nIP.1 = 127.0.0.1\nIP.2 = 10.152.183.1\n#MOREIPS\n",
        );
        for node in ["a", "b"] {
            cluster.set(
                args(node, "kube-apiserver"),
                format!("--v=2\n--service-cluster-ip-range={services}\n"),
            );
            cluster.set(args(node, "kube-proxy"), format!("--cluster-cidr={pods}\n"));
            cluster.set(
                args(node, "containerd-env"),
                format!("HTTPS_PROXY=http://ops:hunter2@proxy\nNO_PROXY={pods},{services}\n"),
            );
            let ipv6_settings = if self.is_dual {
                format!(
                    "IPv6_CLUSTER_CIDR={}\nIPv6_SERVICE_CIDR={}\n",
                    PODS[1], SERVICES[1]
                )
            } else {
                String::new()
            };
            cluster.set(
                args(node, "cni-env"),
                format!(
                    "IPv4_CLUSTER_CIDR={OLD}\nIPv4_SERVICE_CIDR={}\n{ipv6_settings}",
                    SERVICES[0]
                ),
            );
        }
    }

    fn kubeadm(self, cluster: &mut Cluster) {
        let [pods, services] = [PODS, SERVICES].map(|ranges| self.ranges_in_use(ranges).join(","));
        cluster.files.retain(|path, _| !path.contains("/files/"));
        let kubelet =
            "kind: KubeletConfiguration\nclusterDNS:\n- 10.152.183.10 # kube-dns\nmaxPods: 0110\n";
        for (index, node) in ["a", "b"].into_iter().enumerate() {
            let node_object = cluster.get("Node", node);
            node_object["metadata"]["labels"] = if index == 0 {
                json!({"node-role.kubernetes.io/control-plane": ""})
            } else {
                json!({"disk": "ssd"})
            };
            let blocks = self.ranges_in_use([
                &format!("10.1.{index}.0/24"),
                &format!("fd01:0:0:{index}::/64").replace(":0:0:0:", ":"),
            ]);
            node_object["spec"] = json!({"podCIDR": blocks[0], "podCIDRs": blocks});
            cluster.set(
                format!("nodes/{node}/files/var/lib/kubelet/config.yaml"),
                kubelet,
            );
            cluster.set(
                format!("nodes/{node}/files/etc/environment"),
                format!("no_proxy=localhost,{pods},{services}\n"),
            );
            cluster.set(dump(node, "legacy"), proxy_rules(OLD));
            if !self.is_flannel {
                cluster.set(dump(node, "nft"), "");
            }
        }
        let range = format!("service-cluster-ip-range={services}");
        let no_proxy = format!("localhost,{pods},{services}");
        let server_flags = [
            "advertise-address=192.168.1.10",
            "tls-cert-file=/etc/kubernetes/pki/apiserver.crt",
            &range,
        ]
        .map(str::to_owned);
        cluster.set(
            SERVER,
            static_pod("kube-apiserver", &server_flags, &no_proxy),
        );
        let manager_flags = [
            "allocate-node-cidrs=true".into(),
            format!("cluster-cidr={pods}"),
            range,
        ];
        cluster.set(
            MANAGER,
            static_pod("kube-controller-manager", &manager_flags, "localhost"),
        );
        let mut maps = vec![
            (
                "kubeadm-config",
                "ClusterConfiguration",
                format!("networking:\n  podSubnet: {pods}\n  serviceSubnet: {services}\n"),
            ),
            (
                "kube-proxy",
                "config.conf",
                format!("clusterCIDR: {pods}\nmode: \"\""),
            ),
            ("kubelet-config", "kubelet", kubelet.into()),
        ];
        cluster.objects.push(object(
            "apps/v1",
            "DaemonSet",
            "kube-system/kube-proxy",
            json!({}),
        ));
        if self.is_flannel {
            let ipv6_settings = if self.is_dual {
                format!(" \"EnableIPv6\": true, \"IPv6Network\": \"{}\",", PODS[1])
            } else {
                String::new()
            };
            maps.push((
                "kube-flannel-cfg",
                "net-conf.json",
                format!("{{\n  \"Network\": \"{OLD}\",{ipv6_settings}\n  \"Backend\": {{\"Type\": \"vxlan\"}}\n}}\n"),
            ));
            cluster.objects.push(object(
                "apps/v1",
                "DaemonSet",
                "kube-system/kube-flannel-ds",
                json!({}),
            ));
        }
        let maps = maps.into_iter().map(|(name, key, text)| {
            object(
                "v1",
                "ConfigMap",
                &format!("kube-system/{name}"),
                json!({"data": {key: text}}),
            )
        });
        cluster.objects.extend(maps);
    }
}

impl Cluster {
    pub(crate) fn plan_to(&self, fields: &str) -> Plan {
        self.plan_for(&change(fields))
    }

    /// The cluster after the plan. Checks that planning again gives an empty plan.
    pub(crate) fn changed(&self, fields: &str) -> Self {
        self.after(&change(fields))
    }

    /// Each Service's name and first address.
    pub(crate) fn service_addresses(&self) -> String {
        let entries = self.all("Service").into_iter().map(|service| {
            format!(
                "{} {}",
                service["metadata"]["name"], service["spec"]["clusterIP"]
            )
        });
        entries.collect::<Vec<_>>().join(", ").replace('"', "")
    }

    pub(crate) fn node_names(&self) -> Vec<String> {
        let name = |node: &Value| node["metadata"]["name"].as_str().unwrap().to_owned();
        self.all("Node").into_iter().map(name).collect()
    }

    /// Adds copies of the worker `b` of a kubeadm cluster with Flannel. Each has one pod, which is the
    /// only replica of its own ReplicaSet.
    pub(crate) fn with_workers(mut self, names: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut node = self.get("Node", "b").clone();
        let mut files = self.files.clone();
        files.retain(|path, _| path.starts_with("nodes/b/"));
        for (name, index) in names.into_iter().zip(2..) {
            let (name, subnet) = (name.to_string(), format!("10.1.{index}."));
            node["metadata"]["name"] = name.clone().into();
            node["metadata"]["uid"] = format!("uid-{name}").into();
            let pod_cidr = format!("{subnet}0/24");
            node["spec"] = json!({"podCIDR": pod_cidr, "podCIDRs": [pod_cidr]});
            for (path, text) in &files {
                let path = path.replacen("/b/", &format!("/{name}/"), 1);
                self.set(path, text.replace("10.1.1.", &subnet));
            }
            let mut pod = pod(
                &format!("shop/only-{name}"),
                &format!("{subnet}5"),
                Some("ReplicaSet"),
            );
            pod["spec"]["nodeName"] = name.clone().into();
            pod["metadata"]["labels"] = json!({"app": name});
            pod["metadata"]["ownerReferences"][0]["name"] = name.into();
            self.objects.extend([node.clone(), pod]);
        }
        self
    }

    fn add_ipv6_outputs(&mut self) {
        for node in self.node_names() {
            let routes =
                json!([{"dst": "fd00:1::/64", "dev": "eth0"}, {"dst": "default", "dev": "eth0"}]);
            self.set(format!("nodes/{node}/ip-6-route.json"), routes.to_string());
            for backend in BACKENDS {
                self.set(format!("nodes/{node}/ip6tables-{backend}-save"), "");
            }
        }
    }

    /// Makes the hosts ready for IPv6, and adds the settings that only its addition reads.
    pub(crate) fn ready_for_ipv6(mut self) -> Self {
        self.add_ipv6_outputs();
        let has_calico = !self.all("IPPool").is_empty();
        let config = json!({"data": {"cni_network_config": CALICO_CONFIG}});
        let config = object("v1", "ConfigMap", "kube-system/calico-config", config);
        for (index, node) in self.node_names().iter().enumerate() {
            let path = format!("nodes/{node}/ip-addr.json");
            let mut links: Value = self.files[&path].parse().unwrap();
            let address = self.get("Node", node)["status"]["addresses"][0]["address"].clone();
            links[0]["addr_info"] = json!([
                {"local": address, "prefixlen": 24},
                {"local": format!("fd00:1::1{index}"), "prefixlen": 64},
                {"local": format!("fd00:1::abc{index}"), "prefixlen": 64, "temporary": true},
                {"local": "fe80::1", "prefixlen": 64},
            ]);
            self.set(path, links.to_string());
            self.set(
                format!("nodes/{node}/ipv6-sysctls"),
                "net.ipv6.conf.all.forwarding = 1\nnet.bridge.bridge-nf-call-ip6tables = 1\n",
            );
            if self.files.contains_key(SERVER) {
                self.set(kubelet_flags(node), "KUBELET_KUBEADM_ARGS=\"--v=2\"\n");
            } else if let Some(manifest) = self.files.get_mut(&args(node, "cni-network/cni.yaml")) {
                *manifest += &format!("---\n{}", serde_yaml::to_string(&config).unwrap());
            }
        }
        if has_calico {
            self.objects.push(config);
        }
        self
    }

    /// Gives the static pods the labels and the probes that kubeadm writes.
    pub(crate) fn with_static_pod_probes(mut self) -> Self {
        for (path, port) in [(SERVER, 6443), (MANAGER, 10257)] {
            let probe = format!("{{httpGet: {{path: /healthz, port: {port}, scheme: HTTPS}}}}");
            let manifest = &self.files[path];
            let labels = "metadata:\n  labels:\n    tier: control-plane\n";
            self.set(
                path,
                format!("{labels}{manifest}    livenessProbe: {probe}\n"),
            );
        }
        self
    }

    /// Replaces text in one file, which must contain it.
    pub(crate) fn edited(mut self, path: &str, old: &str, new: &str) -> Self {
        assert!(self.files[path].contains(old));
        self.set(path, self.files[path].replace(old, new));
        self
    }
}

/// Asserts that the plan has these steps in this order. It may have other steps too. `wanted`
/// lists their ids without the prefix `services-`.
#[track_caller]
pub(crate) fn assert_order(plan: &Plan, wanted: &str) {
    let mut all = ids(plan).into_iter();
    for id in wanted.split_whitespace() {
        assert!(
            all.any(|planned| planned.trim_start_matches("services-") == id),
            "{id} is missing or early in {:?}",
            ids(plan)
        );
    }
}
