//! The behaviour of flanneld that a move depends on. It follows the source of Flannel 0.28.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::Fake;
use super::hosts::{addresses_of, file};
use crate::cluster::*;
use crate::site::flannel_rules;

const TUNNEL_DEVICE: &str = "flannel.1";
const SUBNET_MANAGER: &str = "flannel.alpha.coreos.com/kube-subnet-manager";

impl Fake {
    fn is_snap_flannel(&self) -> bool {
        self.cluster
            .files
            .contains_key(&args("a", "flannel-network-mgr-config"))
            && self.cluster.all("DaemonSet").is_empty()
    }

    pub(super) fn has_flannel(&self) -> bool {
        self.is_snap_flannel()
            || self
                .cluster
                .all("DaemonSet")
                .iter()
                .any(|set| set["metadata"]["name"] == "kube-flannel-ds")
    }

    fn subnet_file(&self, node: &str) -> String {
        let folder = if self.is_snap_flannel() {
            "/var/snap/microk8s/common"
        } else {
            ""
        };
        file(node, &format!("{folder}/run/flannel/subnet.env"))
    }

    /// Starts flanneld, which reads its network and subnet once and writes both to `subnet.env` for
    /// the CNI plugin.
    pub(super) fn start_flannel(&mut self, node: &str) {
        let is_snap = self.is_snap_flannel();
        let settings: Value = if is_snap {
            self.cluster.files[&args(node, "flannel-network-mgr-config")]
                .parse()
                .unwrap()
        } else {
            self.cluster.get("ConfigMap", "kube-flannel-cfg")["data"]["net-conf.json"]
                .as_str()
                .unwrap()
                .parse()
                .unwrap()
        };
        let network: IpNet = settings["Network"].as_str().unwrap().parse().unwrap();
        let object = self.cluster.get("Node", node);
        let subnet: IpNet = if is_snap {
            network
                .subnets(24)
                .unwrap()
                .nth(if node == "a" { 1 } else { 2 })
                .unwrap()
        } else {
            object["metadata"]["annotations"][SUBNET_MANAGER] = "true".into();
            // flanneld exits if its Node has no podCIDR.
            let Some(pod_cidr) = object["spec"]["podCIDR"].as_str() else {
                return;
            };
            pod_cidr.parse().unwrap()
        };
        if network.contains(&subnet) {
            let mut written = format!("FLANNEL_NETWORK={network}\nFLANNEL_SUBNET={subnet}\n");
            if settings["EnableIPv6"] == true {
                let pod_cidrs = &self.cluster.get("Node", node)["spec"]["podCIDRs"];
                let second = pod_cidrs[1]
                    .as_str()
                    .expect("flanneld fails without an IPv6 podCIDR");
                written += &format!("FLANNEL_IPV6_SUBNET={second}\n");
            }
            self.cluster.set(self.subnet_file(node), written);
            if self.flannel_has_leftovers {
                self.add_flannel_rules(node, network);
                self.set_tunnel_address(node, network, subnet);
            }
        }
    }

    /// Has flanneld leave its rules and its tunnel's address on the hosts, for a move to delete.
    /// This is optional because the runs recorded for a release were made without these leftovers.
    pub(crate) fn with_flannel_leftovers(mut self) -> Self {
        self.flannel_has_leftovers = true;
        if self.has_flannel() {
            for node in self.cluster.node_names() {
                self.start_flannel(&node);
            }
        }
        self
    }

    fn add_flannel_rules(&mut self, node: &str, network: IpNet) {
        let rules = self.cluster.files.get_mut(&dump(node, "nft")).unwrap();
        let [accept, masquerade] = flannel_rules(&network.to_string());
        for (table, rule) in [("*filter", accept), ("*nat", masquerade)] {
            if !rules.contains(&rule) {
                let start = rules.find(table).unwrap();
                let end = start + rules[start..].find("COMMIT").unwrap();
                rules.insert_str(end, &rule);
            }
        }
    }

    /// flanneld first removes the tunnel's other addresses in its own network. If that leaves none, the
    /// kernel drops the tunnel's routes.
    fn set_tunnel_address(&mut self, node: &str, network: IpNet, subnet: IpNet) {
        let mut has_lost_last_address = false;
        let address = json!({"local": subnet.network(), "prefixlen": 32});
        self.edit_entries(node, "addr", |links| {
            if !links.iter().any(|link| link["ifname"] == TUNNEL_DEVICE) {
                links.push(json!({"ifname": TUNNEL_DEVICE, "addr_info": []}));
            }
            let addresses = addresses_of(links, TUNNEL_DEVICE);
            let had_address = !addresses.is_empty();
            addresses.retain(|other| {
                let ip: IpAddr = other["local"].as_str().unwrap().parse().unwrap();
                *other == address || !network.contains(&ip)
            });
            has_lost_last_address = had_address && addresses.is_empty();
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        });
        if has_lost_last_address {
            self.edit_entries(node, "route", |routes| {
                routes.retain(|route| route["dev"] != TUNNEL_DEVICE)
            });
        }
    }

    fn flannel_subnet(&self, node: &str) -> Option<IpNet> {
        self.flannel_variable(node, "FLANNEL_SUBNET=")
    }

    pub(super) fn flannel_variable(&self, node: &str, assignment: &str) -> Option<IpNet> {
        let written = self.cluster.files.get(&self.subnet_file(node))?;
        written
            .lines()
            .find_map(|line| line.strip_prefix(assignment))?
            .parse()
            .ok()
    }

    /// An address for a new pod on this node, or `None` if flanneld has not written `subnet.env`.
    pub(super) fn flannel_address(&self, node: &str) -> Option<String> {
        Some(
            self.flannel_subnet(node)?
                .hosts()
                .nth(1 + self.serial % 200)?
                .to_string(),
        )
    }

    /// Lets flanneld see a new Node. flanneld recognises its own Node only by the subnet that it
    /// started with, and routes any other podCIDR through the tunnel.
    pub(super) fn show_node_to_flannel(&mut self, object: &Value) {
        let node = object["metadata"]["name"].as_str().unwrap();
        let Some(pod_cidr) = object["spec"]["podCIDR"]
            .as_str()
            .and_then(|text| text.parse::<IpNet>().ok())
        else {
            return;
        };
        // flanneld takes a Node for a subnet lease only if it has this annotation.
        let is_lease = object["metadata"]["annotations"][SUBNET_MANAGER] == "true";
        if self.flannel_misroutes && is_lease && self.flannel_subnet(node) != Some(pod_cidr) {
            let route = json!({"dst": pod_cidr, "gateway": pod_cidr.network(), "dev": "flannel.1"});
            self.edit_entries(node, "route", |routes| routes.push(route));
        }
    }

    /// Lets flanneld see that its Node is gone. If it took that Node for a peer, it removes the route.
    pub(super) fn show_deletion_to_flannel(&mut self, object: &Value) {
        let node = object["metadata"]["name"].as_str().unwrap();
        let pod_cidr = &object["spec"]["podCIDR"];
        if self.flannel_has_leftovers
            && self.has_flannel()
            && json!(self.flannel_subnet(node)) != *pod_cidr
        {
            self.edit_entries(node, "route", |routes| {
                routes.retain(|route| route["dst"] != *pod_cidr || route["dev"] != TUNNEL_DEVICE)
            });
        }
    }

    /// Whether a node routes its own pods' subnet into the tunnel, as if it were a peer's.
    pub(super) fn is_misrouted(&self, node: &str) -> bool {
        let subnet = json!(self.flannel_subnet(node));
        self.entries(node, "route")
            .iter()
            .any(|route| route["dst"] == subnet && route["dev"] == "flannel.1")
    }
}
