//! A made-up MicroK8s cluster that tests can change and inspect.

use std::collections::BTreeMap;

pub(crate) use kuberefit::__runner::{Reversible, Stepwise};
use kuberefit::{Error, Finding, Intent, Plan, Severity, Snapshot};
use serde_json::{Value, json};

pub(crate) const OLD: &str = "10.1.0.0/16";
pub(crate) const NEW: &str = "10.2.0.0/16";
pub(crate) const CALICO: &str = "crd.projectcalico.org/v1";
pub(crate) const BACKENDS: [&str; 2] = ["legacy", "nft"];
pub(crate) const TUNNEL: &str = "projectcalico.org/IPv4VXLANTunnelAddr";

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Cluster {
    pub files: BTreeMap<String, String>,
    pub objects: Vec<Value>,
}

/// The snapshot path of a file in MicroK8s's `args` folder on a node.
pub(crate) fn args(node: &str, file: &str) -> String {
    format!("nodes/{node}/files/var/snap/microk8s/current/args/{file}")
}

/// The snapshot path of a node's `iptables-save` output, for one of `BACKENDS`.
pub(crate) fn dump(node: &str, backend: &str) -> String {
    format!("nodes/{node}/iptables-{backend}-save")
}

/// The FORWARD rule that MicroK8s adds. `side` is `s` for the source or `d` for the destination.
pub(crate) fn microk8s_rule(side: char, range: &str) -> String {
    format!(
        "-A FORWARD -{side} {range} -m comment --comment \"generated for MicroK8s pods\" -j ACCEPT\n"
    )
}

pub(crate) fn microk8s_rules(range: &str) -> String {
    microk8s_rule('s', range) + &microk8s_rule('d', range)
}

/// The `iptables-save` output of a filter table with these rules. FORWARD's policy is DROP.
pub(crate) fn filter(rules: &str) -> String {
    format!(
        "*filter\n:INPUT ACCEPT [0:0]\n:FORWARD DROP [0:0]\n:OUTPUT ACCEPT [0:0]\n{rules}COMMIT\n"
    )
}

/// The nat table of a kube-proxy that is running with this pod range.
pub(crate) fn proxy_rules(range: &str) -> String {
    format!("*nat\n-A KUBE-SVC-X ! -s {range} -d 10.152.183.77/32 -j KUBE-MARK-MASQ\nCOMMIT\n")
}

pub(crate) fn cni_manifest(range: &str) -> String {
    format!(
        "kind: ConfigMap\nmetadata: {{name: calico-node}}\n---\n# Was 10.1.0.0/16 at install.\nkind: DaemonSet\n\
         metadata:\n  name: calico-node\nspec:\n  template:\n    spec:\n      containers:\n      - name: calico-node\n        \
         env:\n        - {{name: MODE, value: 0644}}\n        - name: CALICO_IPV4POOL_CIDR\n          value: \"{range}\"\n"
    )
}

/// An object with the fields in `rest`. `name` is `namespace/name` if it has a namespace.
pub(crate) fn object(api: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    rest["apiVersion"] = api.into();
    rest["kind"] = kind.into();
    rest["metadata"]["uid"] = format!("uid-{kind}-{name}").into();
    rest["metadata"]["name"] = name.rsplit('/').next().into();
    if let Some((namespace, _)) = name.split_once('/') {
        rest["metadata"]["namespace"] = namespace.into();
    }
    rest
}

/// A running pod. With no `owner` kind, nothing recreates it.
pub(crate) fn pod(name: &str, address: &str, owner: Option<&str>) -> Value {
    let owner = owner.map(
        |kind| json!({"apiVersion": "apps/v1", "kind": kind, "name": "web", "controller": true}),
    );
    let metadata = json!({
        "labels": {"app": "web"},
        "annotations": {"cni.projectcalico.org/podIP": format!("{address}/32")},
        "ownerReferences": Vec::from_iter(owner),
    });
    let status = json!({"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]});
    object(
        "v1",
        "Pod",
        name,
        json!({"metadata": metadata, "spec": {}, "status": status}),
    )
}

pub(crate) fn pool(name: &str, range: &str) -> Value {
    let spec = json!({"cidr": range, "blockSize": 26, "vxlanMode": "Always", "natOutgoing": true});
    object(CALICO, "IPPool", name, json!({"spec": spec}))
}

/// The intent to move the pods to this range.
pub(crate) fn to(range: &str) -> Intent {
    format!("kind: ChangeCidr\npods: {range}\naccept: untried-path")
        .parse()
        .unwrap()
}

pub(crate) fn ids(plan: &Plan) -> Vec<&str> {
    plan.steps().map(|step| step.id.as_str()).collect()
}

/// The codes of a plan's findings. Leaves out those that nearly every move has: the notes on the
/// backup and on lone replicas, and the risk that it has never been run on MicroK8s's real snap.
pub(crate) fn codes(plan: &Plan) -> Vec<&str> {
    let is_particular = |finding: &&Finding| {
        finding.message != "This move has never been run with MicroK8s's own snap."
            && !["etcd-backup", "no-backup", "workloads-down"].contains(&finding.code.as_str())
    };
    plan.findings()
        .iter()
        .filter(is_particular)
        .map(|finding| finding.code.as_str())
        .collect()
}

/// The message, places, remedy and commands of a finding, as one line. Asserts that the plan has
/// exactly one finding with this code, and that it has this severity.
#[track_caller]
pub(crate) fn finding_text(plan: &Plan, severity: Severity, code: &str) -> String {
    let found: Vec<&Finding> = plan
        .findings()
        .iter()
        .filter(|finding| finding.code == code)
        .collect();
    let [finding] = found[..] else {
        panic!("expected one {code} in {:#?}", plan.findings())
    };
    assert_eq!(finding.severity, severity);
    assert_eq!(
        plan.is_blocked(),
        plan.phases().is_empty() && !plan.is_empty()
    );
    let places: Vec<String> = finding.places.iter().map(ToString::to_string).collect();
    format!(
        "{} [{}] {} {}",
        finding.message,
        places.join("; "),
        finding.remedy,
        finding.commands.join("; ")
    )
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

impl Cluster {
    /// MicroK8s 1.35 with the control plane `a` and the worker `b`.
    pub(crate) fn stock() -> Self {
        Self::new(35, &[("a", false), ("b", true)])
    }

    /// A complete snapshot that causes no findings. Each node is given as its name and whether it
    /// is a worker, and has one pod.
    pub(crate) fn new(minor: u32, nodes: &[(&str, bool)]) -> Self {
        let mut cluster = Self::default();
        let kinds = "poddisruptionbudgets networkpolicies configmaps deployments statefulsets cronjobs servicecidrs \
                     globalnetworkpolicies networksets globalnetworksets ipamhandles ipamblocks blockaffinities ippools pods services \
                     ipreservations bgppeers bgpconfigurations bgpfilters stagednetworkpolicies stagedglobalnetworkpolicies \
                     stagedkubernetesnetworkpolicies";
        for kind in kinds.split_whitespace() {
            cluster.set(
                format!("cluster/{kind}.yaml"),
                "apiVersion: v1\nitems: []\nkind: List\n",
            );
        }
        let env = json!([{"name": "IP", "value": "autodetect"}, {"name": "CALICO_IPV4POOL_CIDR", "value": OLD}]);
        let template = json!({"spec": {"containers": [{"name": "calico-node", "env": env}]}});
        cluster.objects = vec![
            object("v1", "Namespace", "kube-system", json!({})),
            object("v1", "Namespace", "shop", json!({})),
            object(
                "apps/v1",
                "DaemonSet",
                "kube-system/calico-node",
                json!({"spec": {"template": template}}),
            ),
            pool("default-ipv4-ippool", OLD),
        ];
        for (index, (name, is_worker)) in nodes.iter().enumerate() {
            cluster.add_node(name, index, minor, *is_worker);
        }
        cluster
    }

    fn add_node(&mut self, name: &str, index: usize, minor: u32, is_worker: bool) {
        let address = format!("192.168.1.{}", 10 + index);
        let block = format!("10.1.{index}.0/26");
        self.set(
            args(name, "kube-proxy"),
            format!("--v=2\n--cluster-cidr={OLD}\n--profiling=false\n"),
        );
        self.set(args(name, "kubelet"), "--cluster-dns=10.152.183.10\n");
        self.set(
            args(name, "kube-apiserver"),
            "--service-cluster-ip-range=10.152.183.0/24\n",
        );
        self.set(args(name, "kube-controller-manager"), "--v=2\n");
        self.set(
            args(name, "containerd-env"),
            format!("# NO_PROXY={OLD}\nulimit -n 65536\n"),
        );
        self.set(
            args(name, "flannel-network-mgr-config"),
            format!("{{\"Network\": \"{OLD}\"}}"),
        );
        self.set(args(name, "cni-network/cni.yaml"), cni_manifest(OLD));
        if minor >= 28 {
            self.set(
                args(name, "kube-controller-manager"),
                format!("--cluster-cidr={OLD}\n--v=2\n"),
            );
            self.set(args(name, "cni-env"), format!("IPv4_CLUSTER_CIDR={OLD}\n"));
        }
        if is_worker {
            self.set(
                format!("nodes/{name}/files/var/snap/microk8s/current/var/lock/clustered.lock"),
                "",
            );
        }
        for backend in BACKENDS {
            self.set(dump(name, backend), filter(&microk8s_rules(OLD)));
        }
        let routes = json!([{"dst": "default"}, {"dst": "192.168.1.0/24", "dev": "eth0"}, {"dst": block, "protocol": "80"}]);
        self.set(format!("nodes/{name}/ip-route.json"), routes.to_string());
        let links = json!([{"ifname": "eth0", "addr_info": [{"local": address, "prefixlen": 24}]}]);
        self.set(format!("nodes/{name}/ip-addr.json"), links.to_string());

        let status = json!({
            "addresses": [{"address": address}, {"address": name}],
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"kubeletVersion": format!("v1.{minor}.2")},
        });
        let metadata = json!({"labels": {"microk8s.io/cluster": "true"}, "annotations": {TUNNEL: format!("10.1.{index}.1")}});
        self.objects.extend([
            object(
                "v1",
                "Node",
                name,
                json!({"metadata": metadata, "status": status}),
            ),
            pod(
                &format!("shop/web-{index}"),
                &format!("10.1.{index}.5"),
                Some("ReplicaSet"),
            ),
            object(
                CALICO,
                "IPAMBlock",
                &format!("block-{index}"),
                json!({"spec": {"cidr": block}}),
            ),
            object(
                CALICO,
                "BlockAffinity",
                &format!("affinity-{index}"),
                json!({"spec": {"cidr": block}}),
            ),
            object(
                CALICO,
                "IPAMHandle",
                &format!("handle-{index}"),
                json!({"spec": {"block": {block: 1}}}),
            ),
        ]);
    }

    pub(crate) fn of(snapshot: &Snapshot) -> Self {
        let mut cluster = Self::default();
        for (path, bytes) in snapshot
            .to_files()
            .filter(|(path, _)| path != "predicted.yaml")
        {
            let list = path
                .starts_with("cluster/")
                .then(|| serde_json::from_slice::<Value>(&bytes).unwrap());
            match list.as_ref().and_then(|list| list["items"].as_array()) {
                Some(items) if !items.is_empty() => cluster.objects.extend(items.iter().cloned()),
                _ => cluster.set(path, String::from_utf8(bytes.into_owned()).unwrap()),
            }
        }
        cluster
    }

    pub(crate) fn try_snapshot(&self) -> Result<Snapshot, Error> {
        let objects =
            json!({"apiVersion": "v1", "kind": "List", "items": self.objects}).to_string();
        Snapshot::from_files(
            self.files
                .clone()
                .into_iter()
                .chain([("cluster/objects.json".to_owned(), objects)]),
        )
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        self.try_snapshot().unwrap()
    }

    pub(crate) fn plan_for(&self, intent: &Intent) -> Plan {
        kuberefit::plan(&self.snapshot(), intent).unwrap()
    }

    /// The plan that moves the pods to `NEW`.
    pub(crate) fn plan(&self) -> Plan {
        self.plan_for(&to(NEW))
    }

    /// The cluster after simulating the plan for an intent. Asserts that a second plan is empty.
    pub(crate) fn after(&self, intent: &Intent) -> Self {
        let after = self.plan_for(intent).simulate(&self.snapshot()).unwrap();
        let again = kuberefit::plan(&after, intent).unwrap();
        assert!(again.is_empty(), "does not converge:\n{again}");
        Self::of(&after)
    }

    /// The cluster after a simulated move of the pods to `NEW`.
    pub(crate) fn moved(&self) -> Self {
        self.after(&to(NEW))
    }

    /// The cluster after the whole move and then its rollback.
    pub(crate) fn moved_and_back(&self) -> Self {
        let plan = self.plan();
        let mut snapshot = plan.simulate(&self.snapshot()).unwrap();
        for step in plan.rollback(ids(&plan)).unwrap() {
            step.simulate(&mut snapshot).unwrap();
        }
        Self::of(&snapshot)
    }

    pub(crate) fn set(&mut self, path: impl Into<String>, content: impl Into<String>) {
        self.files.insert(path.into(), content.into());
    }

    pub(crate) fn with_file(mut self, path: impl Into<String>, content: impl Into<String>) -> Self {
        self.set(path, content);
        self
    }

    pub(crate) fn with(mut self, object: Value) -> Self {
        self.objects.push(object);
        self
    }

    pub(crate) fn without(mut self, kind: &str) -> Self {
        self.objects.retain(|object| object["kind"] != kind);
        self
    }

    /// Makes this the only route of node `b`.
    pub(crate) fn with_route(self, route: Value) -> Self {
        self.with_file("nodes/b/ip-route.json", json!([route]).to_string())
    }

    pub(crate) fn all(&self, kind: &str) -> Vec<&Value> {
        self.objects
            .iter()
            .filter(|object| object["kind"] == kind)
            .collect()
    }

    pub(crate) fn get(&mut self, kind: &str, name: &str) -> &mut Value {
        self.objects
            .iter_mut()
            .find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
            .unwrap()
    }

    /// The value of calico-node's `CALICO_IPV4POOL_CIDR`.
    pub(crate) fn agent_range(&mut self) -> &mut Value {
        &mut self.get("DaemonSet", "calico-node")["spec"]["template"]["spec"]["containers"][0]["env"]
            [1]["value"]
    }

    pub(crate) fn pool_ranges(&self) -> Vec<&str> {
        self.all("IPPool")
            .iter()
            .map(|pool| pool["spec"]["cidr"].as_str().unwrap())
            .collect()
    }

    pub(crate) fn pod_addresses(&self) -> Vec<&str> {
        self.all("Pod")
            .iter()
            .map(|pod| pod["status"]["podIP"].as_str().unwrap())
            .collect()
    }
}
