//! Clusters for property tests: as people configure them, and as a move by hand leaves them.
//!
//! Each file is generated together with its expected content after the move, so the expectation
//! does not depend on the planner.

use std::collections::BTreeMap;

use kuberefit::Intent;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use crate::cluster::*;

#[derive(Debug)]
pub(crate) struct Case {
    pub cluster: Cluster,
    pub new: &'static str,
    pub intent: Intent,
    /// Each file under `nodes/` after the move, with MicroK8s's own rules left out of the dumps.
    pub expected: BTreeMap<String, String>,
    pub has_old_pool: bool,
}

/// A file before and after. `@` is the flag's name and `%` its value.
const FLAGS: [(&str, &str); 10] = [
    ("--@=%\n", "--@=%\n"),
    ("--v=2\n--@=%", "--v=2\n--@=%"),
    ("--@ %\n--v=2\n", "--@=%\n--v=2\n"),
    ("--v=2\n\n\t--@=\"%\"  \n", "--v=2\n\n--@=%  \n"),
    ("--@\n  '%'\n", "--@=%\n"),
    ("--v=2 --@=% --x=1\n", "--v=2\n--@=%\n--x=1\n"),
    ("--@=10.77.0.0/16\n--v=2\n--@=%\n", "--v=2\n--@=%\n"),
    ("--@=%\n--@=%\n--@=%\n--v=2", "--@=%\n--v=2"),
    (
        "# Ask ops first.\n--@=%\n# 110.1.0.0/16\n",
        "# Ask ops first.\n--@=%\n# 110.1.0.0/16\n",
    ),
    ("\u{feff}--@=%\n", "\u{feff}--@=%\n"),
];

/// Comments in kube-proxy's flags, before and after. MicroK8s greps that file, comments included.
const COMMENTS: [(&str, &str); 4] = [
    ("", ""),
    ("\n# --cluster-cidr=10.1.0.0/16\n", "\n"),
    ("\n  #--cluster-cidr 10.1.0.0/16", "\n"),
    (
        "\n# cluster_cidr is cluster-cidr, says hunter2\n",
        "\n# cluster_cidr is cluster_cidr, says hunter2\n",
    ),
];

/// An environment file before and after. `<` is the old range and `>` the new.
const NO_PROXY: [(&str, &str); 9] = [
    ("# NO_PROXY=<\n", "# NO_PROXY=<\n"),
    ("NO_PROXY=<", "NO_PROXY=>"),
    (
        "NO_PROXY=110.1.0.0/16,<,.svc\nno_proxy=\"a, <\"\n",
        "NO_PROXY=110.1.0.0/16,>,.svc\nno_proxy=\"a, >\"\n",
    ),
    (
        "export NO_PROXY='<,>,b' # <\n",
        "export NO_PROXY='>,b' # <\n",
    ),
    ("NO_PROXY=>,a,<\n", "NO_PROXY=>,a\n"),
    ("NO_PROXY=<,a,<,<\n", "NO_PROXY=>,a\n"),
    (
        "NO_PROXY=<,<,>\nno_proxy=a,\\\n<\n",
        "NO_PROXY=>\nno_proxy=a,\\\n>\n",
    ),
    ("NO_PROXY=10.0.0.0/15,a\n", "NO_PROXY=10.0.0.0/15,>,a\n"),
    (
        "NO_PROXY=$NO_PROXY,0.0.0.0/0\n",
        "NO_PROXY=$NO_PROXY,0.0.0.0/0\n",
    ),
];

#[derive(Debug, Clone)]
struct Node {
    is_worker: bool,
    crlf: bool,
    flags: [(&'static str, &'static str); 3],
    has_pod_cidr: bool,
    comment: (&'static str, &'static str),
    no_proxy: [(&'static str, &'static str); 2],
    /// For each backend, its FORWARD rules, as the numbers that `Node::files` turns into text.
    rules: [Vec<u8>; 2],
    shows_proxy_rules: bool,
    shows_tunnel: bool,
    /// One bit for each file that was already edited.
    edited: u8,
}

prop_compose! {
    fn node()(
        (is_worker, has_pod_cidr, shows_proxy_rules, shows_tunnel) in any::<(bool, bool, bool, bool)>(),
        crlf in prop::bool::weighted(0.2),
        flags in prop::array::uniform3(select(&FLAGS[..])),
        comment in select(&COMMENTS[..]),
        no_proxy in prop::array::uniform2(select(&NO_PROXY[..])),
        rules in prop::array::uniform2(prop::collection::vec(0u8..8, 0..7)),
        edited in any::<u8>(),
    ) -> Node {
        Node { is_worker, crlf, flags, has_pod_cidr, comment, no_proxy, rules, shows_proxy_rules, shows_tunnel, edited }
    }
}

/// The parts of the move that someone has already done by hand.
#[derive(Debug, Clone, Default)]
struct Begun {
    /// The files in each node's `edited` already have the new range.
    files: bool,
    /// calico-node's `CALICO_IPV4POOL_CIDR` already has the new range.
    agent: bool,
    /// Whether the new pool is enabled, if it was made.
    new_pool: Option<bool>,
    old_disabled: bool,
    old_deleted: bool,
    one_pod: bool,
}

fn begun() -> impl Strategy<Value = Begun> {
    let some = any::<(bool, bool, Option<bool>, bool, bool, bool)>().prop_map(
        |(files, agent, new_pool, old_disabled, deleted, pod)| {
            let new_pool_is_enabled = new_pool == Some(true);
            Begun {
                files,
                agent,
                new_pool,
                old_disabled,
                old_deleted: deleted && new_pool_is_enabled && !agent,
                one_pod: pod && new_pool_is_enabled,
            }
        },
    );
    prop_oneof![Just(Begun::default()), some]
}

prop_compose! {
    pub(crate) fn case()(
        minor in 19u32..=35,
        new in select(&["10.2.0.0/16", "172.20.0.0/20", "100.64.0.0/10", "10.200.4.0/22"][..]),
        nodes in prop::collection::vec(node(), 1..=3),
        (dual_stack, renamed, other_pool, on_delete) in any::<(bool, bool, bool, bool)>(),
        deselected in prop::bool::weighted(0.2),
        bare_pod in prop::bool::weighted(0.25),
        begun in begun(),
    ) -> Case {
        let names: Vec<(&str, bool)> = nodes.iter().enumerate().map(|(i, node)| (["a", "b", "c"][i], i > 0 && node.is_worker)).collect();
        let mut cluster = Cluster::new(minor, &names);
        let mut expected = BTreeMap::new();
        for (node, (name, _)) in nodes.iter().zip(&names) {
            let files = node.files(name, minor, new, dual_stack).into_iter().enumerate();
            for (index, (path, before, after)) in files {
                let edited = begun.files && index < 8 && node.edited & (1 << index) != 0;
                let saved = |text: &str| if node.crlf { text.replace('\n', "\r\n") } else { text.to_owned() };
                cluster.set(&path, saved(if edited { &after } else { &before }));
                // With a single line, a file does not show its line ending.
                let after = if before.contains('\n') || edited { saved(&after) } else { after };
                expected.insert(path, after);
            }
            if !node.shows_tunnel {
                cluster.get("Node", name)["metadata"]["annotations"] = json!({});
            }
        }
        for (path, content) in cluster.files.iter().filter(|(path, _)| path.starts_with("nodes/")) {
            expected.entry(path.clone()).or_insert_with(|| content.clone());
        }

        let old_pool = cluster.get("IPPool", "default-ipv4-ippool");
        old_pool["metadata"]["labels"] = json!({"team": "net"});
        // If the old pool is renamed and there is a second pool, only the settings that still name
        // the old range identify it.
        if renamed && !begun.agent {
            old_pool["metadata"]["name"] = "ours".into();
        }
        if deselected {
            old_pool["spec"]["nodeSelector"] = "!all()".into();
        }
        if begun.old_disabled || dual_stack {
            old_pool["spec"]["disabled"] = begun.old_disabled.into();
        }
        if begun.old_deleted {
            cluster = cluster.without("IPPool");
        }
        if let Some(enabled) = begun.new_pool {
            let mut made = pool("by-hand", new);
            made["spec"]["disabled"] = (!enabled).into();
            cluster.objects.push(made);
        }
        if begun.agent {
            *cluster.agent_range() = new.into();
        }
        if begun.one_pod {
            let address = kuberefit::cidr::parse(new).unwrap().hosts().nth(4).unwrap().to_string();
            *cluster.get("Pod", "web-0") = pod("shop/web-0", &address, Some("ReplicaSet"));
        }
        if on_delete {
            cluster.get("DaemonSet", "calico-node")["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
        }
        if other_pool {
            cluster.objects.extend([pool("guests", "10.50.0.0/16"), pod("shop/guest", "10.50.0.9", None)]);
        }
        if dual_stack {
            cluster.objects.push(pool("default-ipv6-ippool", "fd01::/64"));
        }
        if bare_pod {
            cluster.objects.push(pod("shop/debug", "10.1.0.40", None));
        }
        let mut on_host = pod("shop/on-host", "10.1.0.41", None);
        on_host["spec"]["hostNetwork"] = true.into();
        let policy = object(CALICO, "GlobalNetworkPolicy", "deny", json!({"spec": {"ingress": [{"source": {"nets": [OLD]}}]}}));
        cluster.objects.extend([on_host, policy]);
        Case { cluster, new, intent: to(new), expected, has_old_pool: !begun.old_deleted }
    }
}

impl Node {
    /// Each file's path, and its text before and after.
    fn files(
        &self,
        name: &str,
        minor: u32,
        new: &str,
        dual_stack: bool,
    ) -> Vec<(String, String, String)> {
        let ipv6_suffix = if dual_stack { ",fd01::/64" } else { "" };
        let flag = |file: &str, flag: &str, (before, after): (&str, &str), ipv6_suffix: &str| {
            let fill = |text: &str, range: &str| {
                text.replace('@', flag)
                    .replace('%', &format!("{range}{ipv6_suffix}"))
            };
            (args(name, file), fill(before, OLD), fill(after, new))
        };
        let env = |path: String, (before, after): (&str, &str)| {
            let fill = |text: &str| {
                format!(
                    "https_proxy=http://ops:hunter2@proxy\n{}",
                    text.replace('<', OLD).replace('>', new)
                )
            };
            (path, fill(before), fill(after))
        };
        let both =
            |file: &str, text: &dyn Fn(&str) -> String| (args(name, file), text(OLD), text(new));

        let (proxy_path, mut proxy_before, mut proxy_after) =
            flag("kube-proxy", "cluster-cidr", self.flags[0], ipv6_suffix);
        let (comment, edited_comment) = self.comment;
        proxy_before += comment;
        proxy_after += if minor >= 28 { edited_comment } else { comment };
        let kubelet = if self.has_pod_cidr {
            self.flags[1]
        } else {
            ("--v=2\n", "--v=2\n")
        };
        let manager = if minor >= 28 {
            self.flags[2]
        } else {
            ("# No cluster-cidr.\n", "# No cluster-cidr.\n")
        };
        let mut files = vec![
            (proxy_path, proxy_before, proxy_after),
            flag("kubelet", "pod-cidr", kubelet, ""),
            flag(
                "kube-controller-manager",
                "cluster-cidr",
                manager,
                ipv6_suffix,
            ),
            env(args(name, "containerd-env"), self.no_proxy[0]),
            env(
                format!("nodes/{name}/files/etc/environment"),
                self.no_proxy[1],
            ),
            both("cni-network/cni.yaml", &cni_manifest),
            both("flannel-network-mgr-config", &|range| {
                format!("{{\n\t\"Network\": \"{range}\",\n\t\"Backend\": {{}}\n}}")
            }),
            both("cni-env", &|range| {
                format!("IPv4_CLUSTER_CIDR=\"{range}\"\n# IPv6_CLUSTER_CIDR=fd01::/64\n")
            }),
        ];
        for (backend, rules) in BACKENDS.into_iter().zip(&self.rules) {
            let rule = |number: &u8| match number {
                0 | 1 => microk8s_rule('s', OLD),
                2 => microk8s_rule('d', OLD),
                3 => microk8s_rule('s', new),
                4 => microk8s_rule('d', new),
                5 => microk8s_rule('d', "10.99.0.0/16"),
                6 => {
                    "-A FORWARD -s 10.1.0.0/16 -m comment --comment \"mine\" -j ACCEPT\n".to_owned()
                }
                _ => "-A FORWARD -j KUBE-FORWARD\n".to_owned(),
            };
            let text = |rules: String, range| {
                let nat = if self.shows_proxy_rules && backend == "nft" {
                    proxy_rules(range)
                } else {
                    String::new()
                };
                filter(&format!("-A INPUT -j ACCEPT\n{rules}-A OUTPUT -j ACCEPT\n")) + &nat
            };
            // Rules 0 to 5 are MicroK8s's own, which `Case::expected` leaves out.
            let kept = rules.iter().filter(|number| **number > 5);
            files.push((
                dump(name, backend),
                text(rules.iter().map(rule).collect(), OLD),
                text(kept.map(rule).collect(), new),
            ));
        }
        files
    }
}
