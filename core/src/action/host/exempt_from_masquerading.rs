//! Adds the rules that keep Flannel from masquerading traffic between an old pod range and a new one.
//!
//! Each flanneld knows only one range, and takes the other for the outside world. The rules are
//! deleted with Flannel's leftovers of either range, and a reboot also removes them.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::action::executor::command_output;
use crate::action::host::{HostTask, OnHost};
use crate::action::set_forward_rules::edit_firewall_dump;
use crate::action::{
    Context, Decision, Description, DiffLine, Executor, Operation, Query, Settings,
};
use crate::error::Result;
use crate::hostfile::firewall::{Backend, Dump};
use crate::hostfile::flannel::EXEMPTION_COMMENT;
use crate::snapshot::Snapshot;
use crate::{cidr, text};

const TABLE: &str = "nat";
const CHAIN: &str = "POSTROUTING";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ExemptFromMasquerading {
    pub old: IpNet,
    pub new: IpNet,
    pub backends: Vec<Backend>,
}

impl ExemptFromMasquerading {
    /// The rules as `iptables-save` prints them. They leave alone what kube-proxy has marked for
    /// masquerading, such as a call through a node port, whose answer must come back the same way.
    fn rules(&self) -> [String; 2] {
        [(self.old, self.new), (self.new, self.old)].map(|(source, destination)| {
            format!(
                "-s {source} -d {destination} -m mark ! --mark 0x4000/0x4000 \
                 -m comment --comment \"{EXEMPTION_COMMENT}\" -j ACCEPT"
            )
        })
    }

    fn missing_rules(&self, dump: &Dump<'_>) -> Vec<String> {
        let is_missing = |wanted: &String| dump.rules.iter().all(|rule| rule.text != wanted);
        self.rules().into_iter().filter(is_missing).collect()
    }
}

impl HostTask for ExemptFromMasquerading {
    fn describe(&self) -> Description {
        let Self { old, new, .. } = self;
        Description::new(format!(
            "Exempt the traffic between {old} and {new} from masquerading"
        ))
        .with_diff([DiffLine::context(format!(
            "at the top of the chain {CHAIN}, in the table {TABLE}"
        ))])
        .with_diff(self.rules().map(DiffLine::added))
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        for &backend in &self.backends {
            edit_firewall_dump(snapshot, node, backend, self.old, |dump| {
                dump.with_first_rules(TABLE, CHAIN, &self.missing_rules(dump))
            })?;
        }
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }

    fn has_valid_fields(&self) -> bool {
        cidr::same_family(self.old, self.new)
    }
}

impl Executor for OnHost<'_, ExemptFromMasquerading> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let saves = self
            .task
            .backends
            .iter()
            .map(|backend| backend.program(self.task.old, "save"));
        saves
            .map(|save| Query::output(self.node, &save, &[&save]))
            .collect()
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let mut commands = Vec::new();
        for backend in &self.task.backends {
            let save = backend.program(self.task.old, "save");
            let output = command_output(observed, self.node, &save)?;
            let missing = self
                .task
                .missing_rules(&Dump::parse(&text::decode(output)?)?);
            if missing.is_empty() {
                continue;
            }
            let insertions = missing.iter().map(|rule| format!("-I {CHAIN} {rule}\n"));
            let script = format!("*{TABLE}\n{}COMMIT\n", String::from_iter(insertions));
            let restore = backend.program(self.task.old, "restore");
            let command = [restore.as_str(), "--wait", "--noflush"];
            commands.push(Operation::run_with_input(self.node, &command, script));
        }
        context.run_once_or_fail(commands)
    }
}
