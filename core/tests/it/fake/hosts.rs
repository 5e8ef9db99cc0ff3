//! What the commands that a run gives a host would print and do.

use serde_json::{Value, json};

use super::Fake;
use super::controllers::ready;
use crate::cluster::*;

pub(super) const OLD_CERTIFICATE: &str = include_str!("../../certificates/api-old.crt");
/// It also names 10.96.0.1.
pub(super) const MOVED_CERTIFICATE: &str = include_str!("../../certificates/api-moved.crt");
pub(super) const KUBEADM_CERTIFICATE: &str = "/etc/kubernetes/pki/apiserver.crt";
pub(super) const SNAP_DATA: &str = "/var/snap/microk8s/current";
const KUBELET_CONF: &str = "/etc/kubernetes/kubelet.conf";

pub(super) fn file(node: &str, path: &str) -> String {
    format!("nodes/{node}/files{path}")
}

impl Fake {
    pub(super) fn output(&self, node: &str, name: &str, command: &[String]) -> String {
        let words: Vec<&str> = command.iter().map(String::as_str).collect();
        match words[..] {
            ["systemctl", "show", _, unit] => {
                let (state, starts) = self
                    .units
                    .get(&format!("{node} {unit}"))
                    .unwrap_or(&("active", 0));
                format!("ActiveState={state}\nExecMainStartTimestampMonotonic={starts}\n")
            }
            ["sh", "-c", _, "sh", ref paths @ ..] if name == "present" => paths
                .iter()
                .filter(|path| self.has_path(node, path))
                .map(|path| format!("{path}\n"))
                .collect(),
            ["sh", ..] if name == "restarted" => {
                let units = self.cluster.files.get(&format!("nodes/{node}/{name}"));
                units
                    .cloned()
                    .unwrap_or("snap.microk8s.daemon-kubelite\n".into())
            }
            ["uname", "-n"] => self.cluster.files[&file(node, "/etc/hostname")].clone(),
            [_, "add-node", ..] => "token/check\n".into(),
            _ => self
                .cluster
                .files
                .get(&format!("nodes/{node}/{name}"))
                .unwrap_or_else(|| panic!("{words:?}"))
                .clone(),
        }
    }

    fn has_path(&self, node: &str, path: &str) -> bool {
        match path.strip_prefix("/sys/class/net/") {
            Some(link) => self
                .entries(node, "addr")
                .iter()
                .any(|entry| entry["ifname"] == link),
            None => self.cluster.files.contains_key(&file(node, path)),
        }
    }

    /// What `ip -j addr` or `ip -j route` lists.
    pub(super) fn entries(&self, node: &str, object: &str) -> Vec<Value> {
        let listing = self
            .cluster
            .files
            .get(&format!("nodes/{node}/ip-{object}.json"));
        listing.map_or(Vec::new(), |listing| serde_json::from_str(listing).unwrap())
    }

    pub(super) fn edit_entries(
        &mut self,
        node: &str,
        object: &str,
        edit: impl FnOnce(&mut Vec<Value>),
    ) {
        let mut entries = self.entries(node, object);
        edit(&mut entries);
        self.cluster.set(
            format!("nodes/{node}/ip-{object}.json"),
            json!(entries).to_string(),
        );
    }

    pub(super) fn run(&mut self, node: &str, command: &[String], input: &str) {
        let words: Vec<&str> = command.iter().map(String::as_str).collect();
        let worker_lock = file(node, &format!("{SNAP_DATA}/var/lock/clustered.lock"));
        match words[..] {
            ["systemctl", verb, unit] => self.systemctl(node, verb, unit),
            [program, "--wait", "--noflush"] => self.restore_rules(node, program, input),
            ["rm", "-rf", _, path] => drop(self.cluster.files.remove(&file(node, path))),
            ["ip", "link", "delete", "dev", link] => {
                self.edit_entries(node, "addr", |links| {
                    links.retain(|entry| entry["ifname"] != link)
                });
                self.edit_entries(node, "route", |routes| {
                    routes.retain(|route| route["dev"] != link)
                });
            }
            ["ip", _, "route", "delete", destination, ..] => {
                self.edit_entries(node, "route", |routes| {
                    routes.remove(
                        routes
                            .iter()
                            .position(|route| route["dst"] == destination)
                            .unwrap(),
                    );
                })
            }
            ["hostnamectl", "set-hostname", name] => self
                .cluster
                .set(file(node, "/etc/hostname"), format!("{name}\n")),
            ["kubeadm", "reset", ..] => drop(self.cluster.files.remove(&file(node, KUBELET_CONF))),
            ["kubeadm", "join", "phase", "preflight", ..] => {}
            ["kubeadm", "join", ..] => {
                self.cluster.set(file(node, KUBELET_CONF), "");
                self.register(node);
            }
            ["sh", "-c", script, "sh", _, copy] => {
                self.swap_certificate(node, script.contains("kubeadm init"), copy)
            }
            ["sh", "-c", script] if script.contains("microk8s join") => {
                self.cluster.set(worker_lock, "");
                self.register(node);
            }
            [_, "leave"] => drop(self.cluster.files.remove(&worker_lock)),
            [_, "remove-node", name] => {
                self.cluster.objects.retain(|object| {
                    object["kind"] != "Node" || object["metadata"]["name"] != name
                });
            }
            [_, "refresh-certs", "--cert", "server.crt"] => self.reissue_from_template(node),
            _ => panic!("the hosts have no command {words:?}"),
        }
    }

    fn systemctl(&mut self, node: &str, verb: &str, unit: &str) {
        let key = format!("{node} {unit}");
        let (state, starts) = self.units.entry(key.clone()).or_insert(("active", 0));
        if verb == "reset-failed" {
            *state = "inactive";
            return;
        }
        assert_ne!(*state, "failed", "systemd refuses to start it");
        *state = "active";
        *starts += 1;
        self.api_needs.take_if(|needed| *needed == key);
        if unit.contains("flanneld") {
            self.start_flannel(node);
        }
    }

    fn restore_rules(&mut self, node: &str, program: &str, input: &str) {
        let dump = self
            .cluster
            .files
            .get_mut(&format!(
                "nodes/{node}/{}",
                program.replace("restore", "save")
            ))
            .unwrap();
        for change in input.lines().filter(|line| line.starts_with('-')) {
            *dump = match change.contains(" FORWARD ") {
                true => with_rule(dump, change),
                false => dump.replacen(&format!("{}\n", change.replacen("-D", "-A", 1)), "", 1),
            };
        }
    }

    /// The kubelet reports under the host's name.
    fn register(&mut self, node: &str) {
        let name = self.cluster.files[&file(node, "/etc/hostname")]
            .trim()
            .to_owned();
        let status = json!({"conditions": ready(), "nodeInfo": {"kubeletVersion": "v1.34.1"}});
        self.cluster.get("Node", &name)["status"] = status;
    }

    fn swap_certificate(&mut self, node: &str, issues: bool, copy: &str) {
        let in_use = file(node, KUBEADM_CERTIFICATE);
        let saved = format!("{in_use}.{copy}");
        if issues {
            self.cluster.set(saved, self.cluster.files[&in_use].clone());
            self.cluster.set(in_use, MOVED_CERTIFICATE);
        } else {
            let former = self.cluster.files.remove(&saved).unwrap();
            self.cluster.set(in_use, former);
        }
    }

    pub(super) fn reissue_from_template(&mut self, node: &str) {
        let template =
            &self.cluster.files[&file(node, &format!("{SNAP_DATA}/certs/csr.conf.template"))];
        let certificate = if template.contains("10.96.0.1") {
            MOVED_CERTIFICATE
        } else {
            OLD_CERTIFICATE
        };
        self.cluster.set(
            file(node, &format!("{SNAP_DATA}/certs/server.crt")),
            certificate,
        );
    }
}

/// A dump after one `-A`, `-I` or `-D` on its FORWARD chain.
fn with_rule(dump: &str, change: &str) -> String {
    let mut lines: Vec<String> = if dump.contains("*filter") {
        dump.to_owned()
    } else {
        dump.to_owned() + &filter("").replace("DROP", "ACCEPT")
    }
    .split_inclusive('\n')
    .map(str::to_owned)
    .collect();
    let table = lines
        .iter()
        .position(|line| line.starts_with("*filter"))
        .unwrap();
    let first = (table + 1..)
        .find(|&at| !lines[at].starts_with(':') && !lines[at].starts_with("-A INPUT"))
        .unwrap();
    let length = lines[first..]
        .iter()
        .take_while(|line| line.starts_with("-A FORWARD"))
        .count();
    let (verb, rule) = change.split_once(" FORWARD ").unwrap();
    let (at, rule) = if verb == "-I" {
        rule.split_once(' ')
            .map(|(at, rule)| (at.parse().unwrap(), rule))
            .unwrap()
    } else {
        (length + 1, rule)
    };
    let line = format!(
        "-A FORWARD {rule}{}",
        if lines[table].ends_with("\r\n") {
            "\r\n"
        } else {
            "\n"
        }
    );
    assert!(at <= length + 1);
    match verb {
        "-D" => drop(lines.remove(lines.iter().position(|own| *own == line).unwrap())),
        _ => lines.insert(first + at - 1, line),
    }
    lines.concat()
}
