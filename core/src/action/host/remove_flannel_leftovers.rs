//! Deletes the firewall rules and routes that Flannel has left on a host for the old pod range,
//! after the pods have moved to a new one.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::inspection::{family_option, query_routes, routes};
use super::simulation::remove_ip_entries;
use crate::action::executor::command_output;
use crate::action::host::{HostTask, OnHost};
use crate::action::set_forward_rules::edit_firewall_dump;
use crate::action::{Context, Decision, Description, Executor, Operation, Query, Settings};
use crate::error::Result;
use crate::hostfile::firewall::{Backend, Dump};
use crate::hostfile::flannel;
use crate::hostfile::network;
use crate::hostfile::network::Route;
use crate::snapshot::{IPV6_ROUTES, ROUTES, Snapshot};
use crate::text;
use crate::text::listed;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RemoveFlannelLeftovers {
    pub old: IpNet,
    pub new: IpNet,
    pub backends: Vec<Backend>,
    /// Whether to delete the routes into the old range too.
    #[serde(rename = "routes")]
    pub deletes_routes: bool,
}

impl RemoveFlannelLeftovers {
    fn deletes(&self, route: &Route) -> bool {
        self.deletes_routes && flannel::is_stale(route, self.old, self.new)
    }

    /// The input for `iptables-restore` that deletes the old rules. It is empty if there are none.
    fn deletion_script(&self, dump: &Dump<'_>) -> String {
        let rules = flannel::rules_of(dump, self.old);
        let mut script = String::new();
        for rules_of_table in rules.chunk_by(|rule, next| rule.table == next.table) {
            script += &format!("*{}\n", rules_of_table[0].table);
            for rule in rules_of_table {
                script += &format!("-D {} {}\n", rule.chain, rule.text);
            }
            script += "COMMIT\n";
        }
        script
    }
}

impl HostTask for RemoveFlannelLeftovers {
    fn describe(&self) -> Description {
        let mut places: Vec<String> = self
            .backends
            .iter()
            .map(|backend| backend.name_for(self.old))
            .collect();
        if self.deletes_routes {
            places.push("the routing table".into());
        }
        let old = self.old;
        Description::new(format!(
            "Delete Flannel's leftover entries for {old} from {}",
            listed(places)
        ))
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        for &backend in &self.backends {
            edit_firewall_dump(snapshot, node, backend, self.old, |dump| {
                dump.without(&flannel::rules_of(dump, self.old))
            })?;
        }
        for listing in [ROUTES, IPV6_ROUTES] {
            remove_ip_entries(snapshot, node, listing, |entry| {
                let routes = network::routes(format!("[{entry}]").as_bytes()).unwrap_or_default();
                routes.iter().any(|route| self.deletes(route))
            });
        }
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }
}

impl Executor for OnHost<'_, RemoveFlannelLeftovers> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let mut queries = Vec::new();
        for &backend in &self.task.backends {
            let save = backend.program(self.task.old, "save");
            queries.push(Query::output(self.node, &save, &[&save]));
        }
        queries.push(query_routes(self.node, self.task.old));
        queries
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let Self { task, node } = *self;
        let mut commands = Vec::new();
        for &backend in &task.backends {
            let save = backend.program(task.old, "save");
            let saved = text::decode(command_output(observed, node, &save)?)?;
            let script = task.deletion_script(&Dump::parse(&saved)?);
            if !script.is_empty() {
                let restore = backend.program(task.old, "restore");
                commands.push(Operation::run_with_input(
                    node,
                    &[&restore, "--wait", "--noflush"],
                    script,
                ));
            }
        }
        for route in routes(observed, node)? {
            if task.deletes(&route) {
                let destination = route.destination.to_string();
                commands.push(Operation::run(
                    node,
                    &[
                        "ip",
                        family_option(task.old),
                        "route",
                        "delete",
                        &destination,
                    ],
                ));
            }
        }
        context.run_once_or_fail(commands)
    }
}
