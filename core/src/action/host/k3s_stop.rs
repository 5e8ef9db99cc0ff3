//! Stops a k3s agent, and deletes its kubelet's client certificate. A server refuses an agent that
//! presents a certificate for another name.

use serde::{Deserialize, Serialize};

use super::inspection::{existing_paths, query_existing_paths};
use super::k3s_join::K3sAgent;
use super::simulation::remove_files;
use crate::action::executor::command_text;
use crate::action::host::{HostTask, OnHost};
use crate::action::{
    Context, Decision, Description, DiffLine, Executor, Operation, Query, Settings,
};
use crate::error::Result;
use crate::snapshot::Snapshot;

const STATE_OUTPUT: &str = "unit-state";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct K3sStop {
    pub agent: K3sAgent,
}

impl HostTask for K3sStop {
    fn describe(&self) -> Description {
        let unit = &self.agent.unit;
        Description::new(format!("Stop {unit}, and delete its kubelet's certificate"))
            .with_diff([DiffLine::removed(self.agent.kubelet_certificate())])
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        let certificate = self.agent.kubelet_certificate();
        remove_files(snapshot, node, |path| path == certificate);
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }

    fn has_valid_fields(&self) -> bool {
        self.agent.is_valid()
    }
}

impl Executor for OnHost<'_, K3sStop> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let agent = &self.task.agent;
        let show_state = ["systemctl", "show", "--property=ActiveState", &agent.unit];
        vec![
            Query::output(self.node, STATE_OUTPUT, &show_state),
            query_existing_paths(self.node, &[&agent.kubelet_certificate()]),
        ]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let agent = &self.task.agent;
        let state = command_text(observed, self.node, STATE_OUTPUT)?;
        let is_stopped = ["ActiveState=inactive", "ActiveState=failed"].contains(&state.as_str());
        if is_stopped && existing_paths(observed, self.node)?.is_empty() {
            return Ok(Decision::Done);
        }
        context.run_once_or_fail(vec![
            Operation::run(self.node, &["systemctl", "stop", &agent.unit]),
            Operation::run(self.node, &["rm", "-f", &agent.kubelet_certificate()]),
        ])
    }
}
