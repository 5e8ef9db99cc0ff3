//! Waits until enough of etcd's members are healthy, as one control plane sees them.

use serde::{Deserialize, Serialize};

use crate::action::etcd::no_answer;
use crate::action::wait::ConditionKind;
use crate::action::{Context, Decision, Description, Executor, Query, Right, Settings, Subject};
use crate::action::{LocalEtcd, Stability};
use crate::error::Result;
use crate::hostfile::etcd::EtcdStatus;
use crate::snapshot::Snapshot;
use std::time::Duration;

/// etcd refuses a change of its members until they have been connected for five seconds.
const SETTLING_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EtcdHealthy {
    pub node: String,
    pub etcd: LocalEtcd,
    pub expect: EtcdExpectation,
}

/// A member is given by its name, or by its peer URL if it has no name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum EtcdExpectation {
    /// Every member has a vote, and is healthy.
    AllHealthy,
    /// The member is in the list, has a vote, and is healthy.
    Healthy(String),
    /// The others have a quorum while this member is down. If no cluster of this size could, all
    /// members must be healthy.
    CanSpare(String),
    /// The others have a quorum once this member has been removed.
    CanRemove(String),
}

impl EtcdExpectation {
    pub(crate) fn is_met(&self, status: &EtcdStatus) -> bool {
        match self {
            Self::AllHealthy => status.is_whole(),
            Self::Healthy(name) => status
                .labelled(name)
                .is_some_and(|member| member.can_vote()),
            Self::CanSpare(name) => {
                let member = status.labelled(name);
                status.is_whole()
                    || member.is_some_and(|member| status.keeps_quorum_without(member))
            }
            Self::CanRemove(name) => {
                let member = status.labelled(name);
                member.is_none_or(|member| status.keeps_quorum_after_removing(member))
            }
        }
    }
}

impl ConditionKind for EtcdHealthy {
    fn subject(&self) -> Subject<'_> {
        Subject::Host(&self.node)
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn describe(&self) -> Description {
        Description::new(match &self.expect {
            EtcdExpectation::AllHealthy => "Check that every member of etcd is healthy".into(),
            EtcdExpectation::Healthy(name) => {
                format!("Wait until {name} is a healthy member of etcd")
            }
            EtcdExpectation::CanSpare(name) => {
                format!("Check that etcd is healthy enough for {name} to restart")
            }
            EtcdExpectation::CanRemove(name) => {
                format!("Check that etcd has a quorum without {name}")
            }
        })
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(Watcher {
            condition: self,
            health: Stability::requiring(SETTLING_TIME),
        })
    }
}

struct Watcher<'a> {
    condition: &'a EtcdHealthy,
    health: Stability,
}

impl Executor for Watcher<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![self.condition.etcd.query_status(&self.condition.node)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let EtcdHealthy { node, expect, .. } = self.condition;
        let obstacle = match observed.etcd_status(node)? {
            None => no_answer(node),
            Some(status) if !expect.is_met(&status) => format!("in etcd, {}", status.describe()),
            Some(status)
                if self
                    .health
                    .is_stable_in_state(&status.describe(), context.now) =>
            {
                return Ok(Decision::Done);
            }
            Some(_) => return Ok(Decision::Wait("checking that etcd stays healthy".into())),
        };
        self.health.reset();
        Ok(Decision::Wait(obstacle))
    }
}
