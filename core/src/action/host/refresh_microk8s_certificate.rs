//! Has MicroK8s issue the API server's certificate again from its template, and checks the SANs.
//! MicroK8s then restarts its API server.

use serde::{Deserialize, Serialize};

use super::certificate::refresh_certs;
use super::{MICROK8S_CERTIFICATE, NameEdit};
use crate::action::host::{HostTask, Maintenance, OnHost};
use crate::action::{Context, Decision, Description, Executor, Query, Settings, State};
use crate::error::Result;
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RefreshMicrok8sCertificate {
    pub names: NameEdit,
}

impl HostTask for RefreshMicrok8sCertificate {
    fn describe(&self) -> Description {
        Description::new("Run `microk8s refresh-certs --cert server.crt`, and check the SANs")
            .with_diff(self.names.diff())
    }

    fn guard(&self, node: &str, snapshot: &Snapshot) -> Result<State> {
        self.names.guard(snapshot, node, MICROK8S_CERTIFICATE)
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.predict_names(
            node,
            MICROK8S_CERTIFICATE,
            &self.names.add,
            &self.names.remove,
        );
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }

    fn reversed(&self) -> Option<Maintenance> {
        Some(
            Self {
                names: self.names.reversed(),
            }
            .into(),
        )
    }
}

impl Executor for OnHost<'_, RefreshMicrok8sCertificate> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::file(self.node, MICROK8S_CERTIFICATE)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        context.run_if_to_do(
            self.task.guard(self.node, observed)?,
            refresh_certs(self.node),
        )
    }
}
