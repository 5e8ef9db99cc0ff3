//! Compares placement with the real scheduler and with the API server's validation.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::Duration;

use fastrand::Rng;
use kuberefit::{Snapshot, taint};
use serde_json::{Value, json};

use crate::lab::{Finally, eventually, kubeconfig};
use crate::server::Server;

const CASES: u64 = 300;
const PODS_EACH: usize = 3;
const NODES: [&str; 5] = ["n0", "n1", "n2", "n3", "n4"];
const NAMESPACES: [&str; 2] = ["default", "kube-public"];
const HOST: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// Our words for each kind of obstacle, and the scheduler's.
const REASONS: [(&str, &str); 9] = [
    ("cordoned", "unschedulable"),
    ("taint ", "untolerated taint"),
    ("label", "node affinity/selector"),
    ("node affinity", "node affinity/selector"),
    ("host port", "free ports"),
    ("spread", "topology spread"),
    ("pod affinity", "pod affinity"),
    ("anti-affinity", "anti-affinity"),
    ("too ", "Insufficient"),
];

struct Dice(Rng);

impl Dice {
    fn one_in(&mut self, count: usize) -> bool {
        self.0.usize(..count) == 0
    }

    fn of(&mut self, choices: Value) -> Value {
        self.0.choice(choices.as_array().unwrap()).unwrap().clone()
    }

    /// Returns a mapping that includes each key one time in `odds`, with one of that key's choices.
    fn some(&mut self, odds: usize, choices: Value) -> Value {
        let mut chosen = json!({});
        for (key, values) in choices.as_object().unwrap() {
            if self.one_in(odds) {
                chosen[key] = self.of(values.clone());
            }
        }
        chosen
    }

    /// Returns a list of one or two values one time in `odds`, and otherwise an empty list.
    fn few(&mut self, odds: usize, make: impl Fn(&mut Self) -> Value) -> Value {
        let count = if self.one_in(odds) {
            1 + usize::from(self.one_in(3))
        } else {
            0
        };
        (0..count).map(|_| make(self)).collect()
    }

    fn node(&mut self, name: &str) -> Value {
        let mut labels = self.some(
            2,
            json!({"disk": ["ssd", "hdd"], "size": ["1", "5", "09", "x"]}),
        );
        labels[HOST] = name.into();
        labels["zone"] = self.of(json!(["a", "a", "b", "b", "c", null]));
        labels
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        let effects = json!(["NoSchedule", "NoExecute", "PreferNoSchedule"]);
        let chosen = self.some(6, json!({"db": effects, "gpu": effects}));
        let taint = |(key, effect)| json!({"key": key, "effect": effect, "value": self.of(json!(["", "1"]))});
        let mut taints: Vec<Value> = chosen.as_object().unwrap().iter().map(taint).collect();
        let is_cordoned = self.one_in(12);
        taints.extend(
            is_cordoned.then(
                || json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}),
            ),
        );
        let size = self.some(1, json!({"cpu": ["1", "1500m", "4"], "memory": ["1Gi", "2G", "8Gi"], "pods": ["2", "110", "110"], "example.com/chip": ["0", "1", "2"]}));
        json!({
            "metadata": {"name": name, "labels": labels},
            "spec": {"taints": taints, "unschedulable": is_cordoned, "podCIDR": format!("10.244.1{}.0/24", &name[1..])},
            "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
        })
    }

    fn container(&mut self, name: &str) -> Value {
        let amounts = self.some(
            3,
            json!({"cpu": ["250m", "0.5", "1"], "memory": ["512Mi", "1G", "1e9"]}),
        );
        let mut resources = json!({if self.one_in(4) { "limits" } else { "requests" }: amounts});
        if self.one_in(14) {
            resources["limits"]["example.com/chip"] = 1.into();
        }
        json!({"name": name, "image": "any", "resources": resources})
    }

    fn selector(&mut self) -> Value {
        let expression = self.of(json!([
            {"key": "app", "operator": "In", "values": ["a", "b"]},
            {"key": "app", "operator": "NotIn", "values": ["a"]},
            {"key": "tier", "operator": "Exists"},
        ]));
        self.of(json!([{"matchLabels": {"app": "a"}}, {"matchLabels": {"app": "a"}}, {"matchLabels": {"app": "b"}}, {"matchExpressions": [expression]}, {}, null]))
    }

    fn pod_term(&mut self) -> Value {
        let default_namespace = json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}});
        let mut term = self.some(
            5,
            json!({"namespaces": [["kube-public"], NAMESPACES], "namespaceSelector": [{}, default_namespace]}),
        );
        term["labelSelector"] = self.selector();
        term["topologyKey"] = self.of(json!([HOST, "zone", "disk"]));
        if !term["labelSelector"].is_null() && self.one_in(4) {
            term[if self.one_in(2) {
                "matchLabelKeys"
            } else {
                "mismatchLabelKeys"
            }] = json!(["rev"]);
        }
        term
    }

    fn spread(&mut self, key: &str) -> Value {
        let policies = json!(["Honor", "Ignore"]);
        let mut rule =
            self.some(3, json!({"nodeAffinityPolicy": policies, "nodeTaintsPolicy": policies, "minDomains": [2, 4]}));
        rule["topologyKey"] = key.into();
        rule["maxSkew"] = self.of(json!([1, 1, 1, 2]));
        rule["labelSelector"] = self.selector();
        rule["whenUnsatisfiable"] = if rule["minDomains"].is_null() && self.one_in(6) {
            "ScheduleAnyway"
        } else {
            "DoNotSchedule"
        }
        .into();
        if !rule["labelSelector"].is_null() && self.one_in(4) {
            rule["matchLabelKeys"] = json!(["rev"]);
        }
        rule
    }

    fn node_term(&mut self) -> Value {
        let expressions = json!([
            {"key": "disk", "operator": "In", "values": ["ssd"]},
            {"key": "disk", "operator": "NotIn", "values": ["ssd"]},
            {"key": "zone", "operator": "Exists"},
            {"key": "disk", "operator": "DoesNotExist"},
            {"key": "size", "operator": "Gt", "values": ["4"]},
            {"key": "size", "operator": "Lt", "values": ["9"]},
        ]);
        let fields = json!([{"key": "metadata.name", "operator": "NotIn", "values": ["n1"]}]);
        let expressions = if self.one_in(8) {
            json!([])
        } else {
            self.few(1, |dice| dice.of(expressions.clone()))
        };
        json!({"matchExpressions": expressions, "matchFields": self.few(5, |dice| dice.of(fields.clone()))})
    }

    fn pod(&mut self) -> Value {
        let mut metadata = json!({"generateName": "p-", "namespace": self.of(json!(["default", "default", "default", "kube-public"]))});
        metadata["labels"] = self.some(2, json!({"tier": ["x"], "rev": ["1", "2"]}));
        metadata["labels"]["app"] = self.of(json!(["a", "a", "b"]));
        let mut spec = json!({"containers": [self.container("main")], "initContainers": []});
        for name in ["first", "second"]
            .into_iter()
            .filter(|_| self.one_in(4))
            .collect::<Vec<_>>()
        {
            let mut container = self.container(name);
            container["restartPolicy"] = self.of(json!(["Always", null]));
            spec["initContainers"]
                .as_array_mut()
                .unwrap()
                .push(container);
        }
        if self.one_in(3) {
            let mut port = self.some(
                3,
                json!({"protocol": ["UDP"], "hostIP": ["0.0.0.0", "127.0.0.1", "127.0.0.2"]}),
            );
            port["containerPort"] = 80.into();
            spec["hostNetwork"] = self.one_in(3).into();
            port["hostPort"] = self.of(json!([80, 80, null]));
            spec["containers"][0]["ports"] = json!([port]);
        }
        spec["affinity"]["podAntiAffinity"][REQUIRED] = self.few(5, Self::pod_term);
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    }

    fn newcomer(&mut self) -> Value {
        let mut pod = self.pod();
        let spec = &mut pod["spec"];
        let tolerations = json!([
            {"operator": "Exists"},
            {"key": "db", "operator": "Exists"},
            {"key": "db", "value": "1"},
            {"key": "gpu", "effect": "NoSchedule"},
            {"operator": "Exists", "effect": "NoExecute"},
            {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
        ]);
        spec["schedulerName"] = "oracle".into();
        spec["tolerations"] = self.few(2, |dice| dice.of(tolerations.clone()));
        spec["nodeSelector"] = self.some(10, json!({"disk": ["ssd"], "zone": ["a", "b"]}));
        spec["affinity"]["podAffinity"][REQUIRED] = self.few(7, Self::pod_term);
        let terms = self.few(4, Self::node_term);
        if terms != json!([]) {
            spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = terms;
        }
        let keys: Vec<&str> = [HOST, "zone"]
            .into_iter()
            .filter(|_| self.one_in(3))
            .collect();
        spec["topologySpreadConstraints"] = keys.into_iter().map(|key| self.spread(key)).collect();
        pod
    }
}

/// An extender is asked about the nodes that pass every filter. This one refuses each by name, so
/// that the pod's condition comes to list them, and no pod is bound.
fn serve_extender() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let head: Vec<String> = stream
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let length = head
                .iter()
                .find_map(|line| line.strip_prefix("Content-Length: "))
                .unwrap()
                .parse()
                .unwrap();
            let asked: Value = serde_json::from_reader(stream.by_ref().take(length)).unwrap();
            let names = asked["NodeNames"]
                .as_array()
                .unwrap()
                .iter()
                .map(|name| name.as_str().unwrap());
            let refused: BTreeMap<&str, String> =
                names.map(|name| (name, format!("fits {name}"))).collect();
            let answer = json!({"NodeNames": [], "FailedAndUnresolvableNodes": refused});
            write!(stream.get_mut(), "HTTP/1.0 200 OK\r\n\r\n{answer}").unwrap();
        }
    });
    port
}

fn pods_of(pod: &Value) -> String {
    format!(
        "/api/v1/namespaces/{}/pods",
        pod["metadata"]["namespace"].as_str().unwrap()
    )
}

fn fill_cluster(server: &Server, dice: &mut Dice) -> Snapshot {
    for namespace in NAMESPACES {
        server.call(
            "DELETE",
            &format!("/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0"),
            &Value::Null,
        );
    }
    for name in NODES {
        let node = dice.node(name);
        for part in ["", "/status"] {
            server.call("PUT", &format!("/api/v1/nodes/{name}{part}"), &node);
        }
    }
    for _ in 0..dice.0.usize(2..9) {
        let mut pod = dice.pod();
        pod["spec"]["nodeName"] = dice.of(json!(NODES));
        pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
        let made = server.call("POST", &pods_of(&pod), &pod);
        let path = format!(
            "{}/{}",
            pods_of(&pod),
            made["metadata"]["name"].as_str().unwrap()
        );
        match dice.0.usize(..10) {
            0 => drop(server.call(
                "DELETE",
                &format!("{path}?gracePeriodSeconds=600"),
                &Value::Null,
            )),
            1 => drop(server.call(
                "PATCH",
                &format!("{path}/status"),
                &json!({"status": {"phase": "Succeeded"}}),
            )),
            _ => {}
        }
    }
    let mut snapshot = Snapshot::default();
    ["nodes", "namespaces", "pods"].iter().for_each(|kind| {
        snapshot
            .insert(&server.get(&format!("/api/v1/{kind}")))
            .unwrap()
    });
    snapshot
}

fn ask_scheduler(server: &Server, pod: &Value) -> String {
    let path = format!(
        "{}/{}",
        pods_of(pod),
        server.call("POST", &pods_of(pod), pod)["metadata"]["name"]
            .as_str()
            .unwrap()
    );
    let said = (0..6000).find_map(|_| {
        std::thread::sleep(Duration::from_millis(5));
        server.get(&path)["status"]["conditions"][0]["message"]
            .as_str()
            .map(str::to_owned)
    });
    server.call("DELETE", &path, &Value::Null);
    said.expect("the scheduler gives a verdict")
}

/// Whether the same nodes fit, and equally many are refused for each reason. The last reason is not
/// compared, because a node can be short of several resources at once.
fn agree(ours: &[(String, Option<String>)], theirs: &str) -> bool {
    let counted = |words: &str| -> usize {
        let reasons = theirs
            .split_once(": ")
            .unwrap()
            .1
            .split(", ")
            .filter(|reason| reason.contains(words));
        reasons
            .map(|reason| reason.split(' ').next().unwrap().parse::<usize>().unwrap())
            .sum()
    };
    let is_for = |why: &String, words: &str| {
        REASONS
            .iter()
            .any(|(our_words, their_words)| *their_words == words && why.contains(our_words))
    };
    ours.iter()
        .all(|(node, why)| why.is_none() == theirs.contains(&format!("fits {node}")))
        && REASONS[..8].iter().all(|(_, words)| {
            ours.iter()
                .flat_map(|(_, why)| why)
                .filter(|why| is_for(why, words))
                .count()
                == counted(words)
        })
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn each_node_fits_or_is_refused_as_by_kube_scheduler() {
    let server = Server::second();
    server.call("DELETE", "/api/v1/nodes", &Value::Null);
    for name in NODES {
        server.call("POST", "/api/v1/nodes", &Dice(Rng::with_seed(0)).node(name));
    }
    eventually("pods can be made", || {
        server
            .try_call(
                "GET",
                "/api/v1/namespaces/kube-public/serviceaccounts/default",
                &Value::Null,
            )
            .is_ok()
    });
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": server.kubeconfig, "qps": 1000, "burst": 1000},
        "leaderElection": {"leaderElect": false},
        "profiles": [{"schedulerName": "oracle", "plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
        "extenders": [{"urlPrefix": format!("http://127.0.0.1:{}", serve_extender()), "filterVerb": "filter", "nodeCacheCapable": true}],
    });
    let file = server.kubeconfig.with_file_name("oracle.json");
    std::fs::write(&file, config.to_string()).unwrap();
    let kubectl_path = std::path::PathBuf::from(std::env::var_os("KUBECTL").unwrap());
    let mut oracle = Command::new(kubectl_path.with_file_name("kube-scheduler"));
    let mut oracle = oracle
        .args(["--secure-port", "0", "--config"])
        .arg(file)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let _stop = Finally(|| drop((oracle.kill(), oracle.wait())));

    let mut tally: BTreeMap<&str, usize> = BTreeMap::new();
    for seed in 0..CASES {
        let mut dice = Dice(Rng::with_seed(seed));
        let snapshot = fill_cluster(&server, &mut dice);
        for pod in (0..PODS_EACH).map(|_| dice.newcomer()) {
            let ours = kuberefit::__runner::obstacles(&snapshot, &pod).unwrap();
            let mut theirs = ask_scheduler(&server, &pod);
            // The scheduler's view of the nodes can lag behind its view of the pods.
            if !agree(&ours, &theirs) {
                std::thread::sleep(Duration::from_secs(2));
                theirs = ask_scheduler(&server, &pod);
            }
            assert!(
                agree(&ours, &theirs),
                "seed {seed}: {ours:?}\n{theirs}\n{pod}"
            );
            for (_, why) in &ours {
                let reason = why.as_ref().map(|why| {
                    REASONS
                        .iter()
                        .find(|(our_words, _)| why.contains(our_words))
                        .unwrap()
                        .0
                });
                *tally.entry(reason.unwrap_or("fits")).or_default() += 1;
            }
        }
    }
    println!("{tally:?}");
    assert!(
        tally.len() == REASONS.len() + 1 && tally.values().all(|count| *count >= 30),
        "{tally:?}"
    );
}

/// Every mapping that has one of the choices for each key.
fn combinations(choices: Value) -> Vec<Value> {
    choices
        .as_object()
        .unwrap()
        .iter()
        .fold(vec![json!({})], |all, (key, values)| {
            let with = |mut mapping: Value, value: &Value| {
                mapping[key] = value.clone();
                mapping
            };
            all.iter()
                .flat_map(|mapping| {
                    values
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(move |value| with(mapping.clone(), value))
                })
                .collect()
        })
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn taints_and_tolerations_are_valid_just_where_the_api_server_takes_them() {
    let server = Server::at(kubeconfig("api"));
    let long = "x".repeat(64);
    let keys = json!([null, "a.io/b", "A.io/b", "a b", long]);
    let values = json!([null, "1", "-a", long]);
    let effects = json!([
        null,
        "NoSchedule",
        "NoExecute",
        "PreferNoSchedule",
        "noschedule"
    ]);
    let operators = json!([null, "Equal", "Exists", "exists", "Gt"]);
    let mut valid = 0;
    let tolerations = json!({"key": keys, "operator": operators, "value": values, "effect": effects, "tolerationSeconds": [null, -1]});
    for toleration in combinations(tolerations) {
        let spec = json!({"containers": [{"name": "main", "image": "any"}], "tolerations": [toleration, toleration]});
        let pod = json!({"metadata": {"name": "tolerant"}, "spec": spec});
        let theirs = server.try_call("POST", "/api/v1/namespaces/default/pods?dryRun=All", &pod);
        let ours = taint::validate_tolerations(
            &serde_json::from_value::<Vec<_>>(spec["tolerations"].clone()).unwrap(),
        );
        assert_eq!(
            ours.is_ok(),
            theirs.is_ok(),
            "{toleration}: {ours:?}, {theirs:?}"
        );
        valid += usize::from(ours.is_ok());
    }
    for taint in combinations(json!({"key": keys, "value": values, "effect": effects})) {
        let taints = json!([{"key": "a.io/b", "value": "2", "effect": "NoExecute"}, taint]);
        let node = json!({"metadata": {"name": "tainted"}, "spec": {"taints": taints}});
        let theirs = server.try_call("POST", "/api/v1/nodes?dryRun=All", &node);
        let ours = taint::validate(&serde_json::from_value::<Vec<_>>(taints).unwrap());
        assert_eq!(
            ours.is_ok(),
            theirs.is_ok(),
            "{taint}: {ours:?}, {theirs:?}"
        );
        valid += usize::from(ours.is_ok());
    }
    assert_eq!(valid, 34);
}
