//! Fake hosts: the output and the effect of each command that a run sends.
//!
//! A command is matched word for word, and a shell script by a phrase in it. An unknown command
//! panics.

use serde_json::{Value, json};

use super::Fake;
use super::controllers::ready;
use crate::cluster::*;

pub(super) const OLD_CERTIFICATE: &str = include_str!("../../certificates/api-old.crt");
/// The certificate after the move, which also has the SAN 10.96.0.1.
pub(super) const MOVED_CERTIFICATE: &str = include_str!("../../certificates/api-moved.crt");
pub(super) const KUBEADM_CERTIFICATE: &str = "/etc/kubernetes/pki/apiserver.crt";
pub(super) const SNAP_DATA: &str = "/var/snap/microk8s/current";
const KUBELET_CONF: &str = "/etc/kubernetes/kubelet.conf";

const MICROK8S: &str = "/snap/bin/microk8s";
/// What `microk8s add-node` prints.
const MICROK8S_TOKEN: &str = "token/check";
const UNIT_PROPERTIES: &str = "--property=ActiveState,ExecMainStartTimestampMonotonic";

/// Whether a program is one of the four `iptables-*-VERB` and `ip6tables-*-VERB`.
fn is_iptables(program: &str, verb: &str) -> bool {
    let parts: Vec<&str> = program.split('-').collect();
    matches!(parts[..], ["iptables" | "ip6tables", "legacy" | "nft", last] if last == verb)
}

/// The addresses of one interface, in what `ip -j addr` lists.
pub(super) fn addresses_of<'l>(links: &'l mut [Value], device: &str) -> &'l mut Vec<Value> {
    let link = links.iter_mut().find(|link| link["ifname"] == device);
    let link = link.unwrap_or_else(|| panic!("there is no interface {device}"));
    link["addr_info"].as_array_mut().unwrap()
}

/// Whether `file` is `path` itself or is inside the folder `path`.
fn is_at_or_under(file: &str, path: &str) -> bool {
    let rest = file.strip_prefix(path);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The key in `Cluster::files` of a file on a node.
pub(super) fn file(node: &str, path: &str) -> String {
    format!("nodes/{node}/files{path}")
}

/// The file that shows that a MicroK8s node has joined a cluster.
fn worker_lock(node: &str) -> String {
    file(node, &format!("{SNAP_DATA}/var/lock/clustered.lock"))
}

#[track_caller]
fn remove_first(entries: &mut Vec<Value>, is_meant: impl Fn(&Value) -> bool) {
    let position = entries.iter().position(is_meant);
    entries.remove(position.expect("the command deletes what is not there"));
}

impl Fake {
    /// What a command that only reads would print.
    pub(super) fn output(&self, node: &str, command: &[String]) -> String {
        let words: Vec<&str> = command.iter().map(String::as_str).collect();
        let stored = |name: &str| self.cluster.files.get(&format!("nodes/{node}/{name}"));
        match words[..] {
            ["systemctl", "show", UNIT_PROPERTIES, unit] => {
                let known = self.units.get(&format!("{node} {unit}"));
                let (state, starts) = known.unwrap_or(&("active", 0));
                format!("ActiveState={state}\nExecMainStartTimestampMonotonic={starts}\n")
            }
            ["sh", "-c", script, "sh", ref paths @ ..] if script.contains(r#"-e "$path""#) => {
                let present = paths.iter().filter(|path| self.has_path(node, path));
                present.map(|path| format!("{path}\n")).collect()
            }
            // The units that have restarted since the certificate changed. A test may set them.
            ["sh", "-c", script, "sh", _] if script.contains("systemctl is-active") => {
                let units = stored("restarted").cloned();
                units.unwrap_or("snap.microk8s.daemon-kubelite\n".into())
            }
            ["sh", "-c", _, "read-start-time", _] => String::new(),
            ["sh", "-c", _, "read-static-pod", name, ..] => self.static_pod_state(node, name),
            ["sh", "-c", _, "check-static-pod", ..] => "started\nhealthy\n".into(),
            ["uname", "-n"] => self.cluster.files[&file(node, "/etc/hostname")].clone(),
            ["ip", "-j", "addr"] => json!(self.entries(node, "addr")).to_string(),
            ["ip", family @ ("-4" | "-6"), "-j", "route"] => {
                let is_ipv6 = |route: &Value| route["dst"].as_str().unwrap().contains(':');
                let mut routes = self.entries(node, "route");
                routes.retain(|route| is_ipv6(route) == (family == "-6"));
                json!(routes).to_string()
            }
            [program] if is_iptables(program, "save") => {
                stored(program).cloned().unwrap_or_default()
            }
            [
                MICROK8S,
                "add-node",
                "--token-ttl",
                _,
                "--format",
                "token-check",
            ] => {
                format!("{MICROK8S_TOKEN}\n")
            }
            _ => panic!("the hosts have no command {words:?}"),
        }
    }

    /// The old pod stops as soon as its manifest has the label of a restart. Only the node `a` has
    /// curl, so the waits on other nodes use the mirror pod.
    fn static_pod_state(&self, node: &str, name: &str) -> String {
        let path = file(node, &format!("/etc/kubernetes/manifests/{name}.yaml"));
        if node != "a" {
            return String::new();
        }
        if self.cluster.files[&path].contains("kuberefit/restarting") {
            return "observable\nrefusing\n".into();
        }
        "observable\nstart 2026-01-01T00:00:00.000000Z\ncurrent\n".into()
    }

    fn has_path(&self, node: &str, path: &str) -> bool {
        if let Some(device) = path.strip_prefix("/sys/class/net/") {
            let links = self.entries(node, "addr");
            return links.iter().any(|link| link["ifname"] == device);
        }
        let path = file(node, path);
        let mut files = self.cluster.files.keys();
        files.any(|file| is_at_or_under(file, &path))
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

    /// Does what a command that changes a host would do.
    pub(super) fn run(&mut self, node: &str, command: &[String], input: &str) {
        let words: Vec<&str> = command.iter().map(String::as_str).collect();
        match words[..] {
            ["systemctl", verb @ ("restart" | "reset-failed"), unit] => {
                self.systemctl(node, verb, unit);
            }
            [program, "--wait", "--noflush"] if is_iptables(program, "restore") => {
                self.restore_rules(node, program, input);
            }
            ["rm", "-rf", "--one-file-system", path] => {
                let path = file(node, path);
                let files = &mut self.cluster.files;
                files.retain(|file, _| !is_at_or_under(file, &path));
            }
            ["hostnamectl", "set-hostname", name] => {
                let path = file(node, "/etc/hostname");
                self.cluster.set(path, format!("{name}\n"));
            }
            ["ip", ref arguments @ ..] => self.ip(node, arguments),
            ["kubeadm", ref arguments @ ..] => self.kubeadm(node, arguments, input),
            [MICROK8S, ref arguments @ ..] => self.microk8s(node, arguments),
            [
                "sh",
                "-c",
                _,
                "save-etcd-snapshot",
                _data_folder,
                snapshot,
                ..,
            ] => {
                assert!(snapshot.starts_with("/var/lib/kuberefit/"));
            }
            ["sh", "-c", script] if script.contains("microk8s join") => {
                assert!(input.ends_with(&format!(":25000/{MICROK8S_TOKEN}\n")));
                let earlier_lock = self.cluster.files.insert(worker_lock(node), String::new());
                assert_eq!(earlier_lock, None, "{node} is in a cluster already");
                self.register(node);
            }
            ["sh", "-c", script, "sh", "/etc/kubernetes/pki", copy]
                if script.contains("kubeadm init phase certs apiserver") =>
            {
                assert!(input.contains("10.96.0.1"), "the new SAN is missing");
                let in_use = file(node, KUBEADM_CERTIFICATE);
                let former = self.cluster.files[&in_use].clone();
                self.cluster.set(format!("{in_use}.{copy}"), former);
                self.cluster.set(in_use, MOVED_CERTIFICATE);
            }
            ["sh", "-c", script, "sh", "/etc/kubernetes/pki", copy]
                if script.contains(r#"mv -f "apiserver.$part.$2" "apiserver.$part""#) =>
            {
                let in_use = file(node, KUBEADM_CERTIFICATE);
                let former = self.cluster.files.remove(&format!("{in_use}.{copy}"));
                self.cluster.set(in_use, former.unwrap());
            }
            _ => panic!("the hosts have no command {words:?}"),
        }
    }

    /// Runs `ip`. Like the real command, it fails when asked to delete something that is absent.
    fn ip(&mut self, node: &str, arguments: &[&str]) {
        match *arguments {
            ["link", "delete", "dev", device] => {
                self.edit_entries(node, "addr", |links| {
                    remove_first(links, |link| link["ifname"] == device);
                });
                self.edit_entries(node, "route", |routes| {
                    routes.retain(|route| route["dev"] != device);
                });
            }
            ["addr", "delete", address, "dev", device] => {
                let (local, _) = address.split_once('/').unwrap();
                self.edit_entries(node, "addr", |links| {
                    remove_first(addresses_of(links, device), |held| held["local"] == local);
                });
            }
            ["-4" | "-6", "route", "delete", range] => {
                self.edit_entries(node, "route", |routes| {
                    remove_first(routes, |route| route["dst"] == range);
                });
            }
            [
                "-4" | "-6",
                "route",
                "delete",
                range,
                "via",
                gateway,
                "dev",
                device,
            ] => {
                self.edit_entries(node, "route", |routes| {
                    remove_first(routes, |route| {
                        route["dst"] == range
                            && route["gateway"] == gateway
                            && route["dev"] == device
                    });
                });
            }
            _ => panic!("the hosts have no command ip {arguments:?}"),
        }
    }

    fn kubeadm(&mut self, node: &str, arguments: &[&str], input: &str) {
        let kubeconfig = file(node, KUBELET_CONF);
        match *arguments {
            ["reset", "--force"] => {
                self.cluster.files.remove(&kubeconfig);
            }
            ["reset", "--force", socket] if socket.starts_with("--cri-socket=") => {
                self.cluster.files.remove(&kubeconfig);
            }
            ["join", "phase", "preflight", "--config", "/dev/stdin"] => self.check_token(input),
            ["join", "--config", "/dev/stdin"] => {
                self.check_token(input);
                let earlier = self.cluster.files.insert(kubeconfig, String::new());
                assert_eq!(earlier, None, "{node} has not been reset");
                self.register(node);
            }
            _ => panic!("the hosts have no command kubeadm {arguments:?}"),
        }
    }

    /// Asserts that cluster-info is signed for the token in `configuration`, as kubeadm requires.
    fn check_token(&mut self, configuration: &str) {
        let info = self.cluster.get("ConfigMap", "cluster-info");
        let keys = info["data"].as_object().unwrap().keys();
        let mut signed = keys.filter_map(|key| key.strip_prefix("jws-kubeconfig-"));
        let is_signed = signed.any(|id| configuration.contains(&format!("{id}.")));
        assert!(is_signed, "cluster-info is not signed for the join's token");
    }

    fn microk8s(&mut self, node: &str, arguments: &[&str]) {
        match *arguments {
            ["leave"] => {
                self.cluster.files.remove(&worker_lock(node));
            }
            ["remove-node", name] => remove_first(&mut self.cluster.objects, |object| {
                object["kind"] == "Node" && object["metadata"]["name"] == name
            }),
            ["refresh-certs", "--cert", "server.crt"] => self.reissue_from_template(node),
            _ => panic!("the hosts have no command microk8s {arguments:?}"),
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
        self.api_down_until_started.take_if(|needed| *needed == key);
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
            if change.contains(" FORWARD ") {
                *dump = with_forward_change(dump, change);
                continue;
            }
            if let Some(rule) = change.strip_prefix("-I POSTROUTING ") {
                dump.push_str(&format!("*nat\n-A POSTROUTING {rule}\nCOMMIT\n"));
                continue;
            }
            let rule = change
                .strip_prefix("-D ")
                .expect("other chains only lose rules");
            let line = format!("-A {rule}\n");
            assert!(dump.contains(&line), "there is no rule {rule}");
            if rule.contains("kuberefit") {
                *dump = dump.replacen(&format!("*nat\n{line}COMMIT\n"), "", 1);
            }
            *dump = dump.replacen(&line, "", 1);
        }
    }

    /// Marks the Node with the current hostname as Ready, as its kubelet would.
    fn register(&mut self, node: &str) {
        let name = self.cluster.files[&file(node, "/etc/hostname")]
            .trim()
            .to_owned();
        let status = json!({"conditions": ready(), "nodeInfo": {"kubeletVersion": "v1.34.1"}});
        self.cluster.get("Node", &name)["status"] = status;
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

/// The output of `iptables-save` after one `-A`, `-I` or `-D` on its FORWARD chain.
fn with_forward_change(dump: &str, change: &str) -> String {
    let mut dump = dump.to_owned();
    if !dump.contains("*filter") {
        dump.push_str(&filter("").replace("DROP", "ACCEPT"));
    }
    let mut lines: Vec<String> = dump.split_inclusive('\n').map(str::to_owned).collect();
    let table_start = lines
        .iter()
        .position(|line| line.starts_with("*filter"))
        .unwrap();
    let chain_start = (table_start + 1..)
        .find(|&at| !lines[at].starts_with(':') && !lines[at].starts_with("-A INPUT"))
        .unwrap();
    let rule_count = lines[chain_start..]
        .iter()
        .take_while(|line| line.starts_with("-A FORWARD"))
        .count();

    // iptables numbers the rules of a chain from 1.
    let (verb, arguments) = change.split_once(" FORWARD ").unwrap();
    let (rule_number, rule) = if verb == "-I" {
        let (number, rule) = arguments.split_once(' ').unwrap();
        (number.parse::<usize>().unwrap(), rule)
    } else {
        (rule_count + 1, arguments)
    };
    assert!(rule_number <= rule_count + 1);

    let is_crlf = lines[table_start].ends_with("\r\n");
    let line_ending = if is_crlf { "\r\n" } else { "\n" };
    let line = format!("-A FORWARD {rule}{line_ending}");
    if verb == "-D" {
        let index = lines.iter().position(|existing| *existing == line).unwrap();
        lines.remove(index);
    } else {
        lines.insert(chain_start + rule_number - 1, line);
    }
    lines.concat()
}
