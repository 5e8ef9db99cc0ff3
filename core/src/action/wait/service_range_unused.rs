//! Checks that no Service has a cluster IP in a range, before a rollback takes that range away.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::action::request::ALL_NAMESPACES;
use crate::action::wait::ConditionKind;
use crate::action::{
    ApiPath, Context, Decision, Description, Executor, Query, Right, Settings, State, Subject,
};
use crate::error::{Error, Result};
use crate::object_addresses;
use crate::snapshot::Snapshot;
use crate::snapshot::views::SERVICE;
use crate::text::shortened_list;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ServiceRangeUnused {
    pub range: IpNet,
}

impl ServiceRangeUnused {
    /// The names of the Services that use the range, if there are any.
    fn users(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        let is_in_range = |ip: &String| ip.parse().is_ok_and(|ip: IpAddr| self.range.contains(&ip));
        let mut names = Vec::new();
        for service in snapshot.all(SERVICE) {
            let cluster_ips = object_addresses::cluster_ips_or_pod_cidrs(&service.view()?);
            if cluster_ips.iter().any(is_in_range) {
                names.push(service.id.full_name());
            }
        }
        Ok((!names.is_empty()).then(|| shortened_list(names)))
    }
}

impl ConditionKind for ServiceRangeUnused {
    fn subject(&self) -> Subject<'_> {
        Subject::Cluster
    }

    fn describe(&self) -> Description {
        Description::new(format!("Check that no Service has an IP in {}", self.range))
    }

    fn rights(&self) -> Vec<Right> {
        Right::to(&["list"], ApiPath::all(SERVICE, ALL_NAMESPACES))
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(self)
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        Ok(match self.users(snapshot)? {
            Some(users) => State::conflict(format!("no Service in {}", self.range), users),
            None => State::Done,
        })
    }
}

impl Executor for &ServiceRangeUnused {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::list(SERVICE, ALL_NAMESPACES)]
    }

    fn decide(&mut self, observed: &Snapshot, _: &Context<'_>) -> Result<Decision> {
        let Some(users) = self.users(observed)? else {
            return Ok(Decision::Done);
        };
        let message = format!(
            "these Services have an IP in {}: {users}. Set their ipFamilyPolicy to SingleStack, or \
             delete those that have only IPv6, and roll back again",
            self.range
        );
        Err(Error::new("conflict", message))
    }
}
