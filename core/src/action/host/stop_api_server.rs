//! Stops the API server of a control plane that is about to leave.
//!
//! While its etcd still runs, it can finish its requests and take its address out of the Service
//! `kubernetes`. Otherwise it would go on accepting requests that it cannot answer.

use serde::{Deserialize, Serialize};

use super::inspection::{existing_paths, query_existing_paths};
use crate::action::executor::command_text;
use crate::action::host::{HostTask, OnHost};
use crate::action::{Context, Decision, Description, Executor, Operation, Query, Settings};
use crate::error::Result;
use crate::join::Endpoint;
use crate::snapshot::Snapshot;

const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const OUTPUT_NAME: &str = "listening";
/// Prints something unless the connection to the URL is refused, for which curl's status is 7.
const LISTENS_SCRIPT: &str =
    r#"curl -qskg --noproxy '*' -m 3 -o /dev/null "$1"; [ $? = 7 ] || echo yes"#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct StopApiServer {
    /// Where the API server listens.
    pub endpoint: Endpoint,
}

impl HostTask for StopApiServer {
    fn describe(&self) -> Description {
        Description::new(format!(
            "Delete {MANIFEST}, and wait until nothing listens at {}",
            self.endpoint
        ))
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.write_node_file(node, MANIFEST, None);
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }
}

impl Executor for OnHost<'_, StopApiServer> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let command = [
            "sh",
            "-c",
            LISTENS_SCRIPT,
            "api-server-listens",
            &self.task.endpoint.url(),
        ];
        vec![
            query_existing_paths(self.node, &[MANIFEST]),
            Query::output(self.node, OUTPUT_NAME, &command),
        ]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if !existing_paths(observed, self.node)?.is_empty() {
            return context
                .run_once_or_fail(vec![Operation::run(self.node, &["rm", "-f", MANIFEST])]);
        }
        if command_text(observed, self.node, OUTPUT_NAME)?.is_empty() {
            return Ok(Decision::Done);
        }
        Ok(Decision::Wait(format!(
            "the API server of {} is still stopping",
            self.node
        )))
    }
}
