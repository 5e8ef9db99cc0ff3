//! Reads etcd's members and their health, and works out which changes keep a quorum.
//!
//! The input has two JSON values: what `etcdctl member list` prints, and what
//! `etcdctl endpoint health --cluster` prints. It is empty if etcd did not answer.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::text;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Member {
    #[serde(rename = "ID")]
    pub id: u64,
    /// It is empty until the member has started for the first time.
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(rename = "clientURLs")]
    pub client_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub is_learner: bool,
    #[serde(skip)]
    pub is_healthy: bool,
}

impl Member {
    /// The member's name, or its peer URL if it has no name yet.
    pub(crate) fn label(&self) -> &str {
        match self.peer_urls.first() {
            Some(url) if self.name.is_empty() => url,
            _ => &self.name,
        }
    }

    /// The id as etcdctl prints and takes it.
    pub(crate) fn hexadecimal_id(&self) -> String {
        format!("{:x}", self.id)
    }

    pub(crate) fn has_peer_url(&self, url: &str) -> bool {
        self.peer_urls.iter().any(|own| own == url)
    }

    /// Whether the member counts towards the quorum now.
    pub(crate) fn can_vote(&self) -> bool {
        self.is_healthy && !self.is_learner
    }
}

#[derive(Clone)]
pub(crate) struct EtcdStatus {
    pub members: Vec<Member>,
}

#[derive(Deserialize)]
struct MemberList {
    members: Vec<Member>,
}

fn quorum(voters: usize) -> usize {
    voters / 2 + 1
}

impl EtcdStatus {
    /// The result is `None` if etcd did not answer.
    pub(crate) fn parse(output: &[u8]) -> Result<Option<Self>> {
        let invalid = |error| Error::json("snapshot-invalid", &error, "collect it again");
        let output = text::decode(output)?;
        let values = serde_json::Deserializer::from_str(&output).into_iter();
        let values: Vec<Value> = values.collect::<serde_json::Result<_>>().map_err(invalid)?;
        let [list, Value::Array(checks)] = &values[..] else {
            return Ok(None);
        };
        let mut members = MemberList::deserialize(list).map_err(invalid)?.members;
        for member in &mut members {
            member.is_healthy = checks.iter().any(|check| {
                check["health"] == true
                    && member
                        .client_urls
                        .iter()
                        .any(|url| check["endpoint"] == *url)
            });
        }
        Ok(Some(Self { members }))
    }

    /// The output from which [`parse`](Self::parse) gives this status.
    pub(crate) fn to_output(&self) -> String {
        let mut checks = Vec::new();
        for member in &self.members {
            for url in &member.client_urls {
                checks.push(json!({"endpoint": url, "health": member.is_healthy}));
            }
        }
        format!("{}\n{}\n", json!({"members": self.members}), json!(checks))
    }

    /// The member with this [label](Member::label).
    pub(crate) fn labelled(&self, label: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.label() == label)
    }

    pub(crate) fn with_peer_url(&self, url: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.has_peer_url(url))
    }

    /// How many members have a vote, whether or not they are healthy.
    pub(crate) fn voter_count(&self) -> usize {
        self.members
            .iter()
            .filter(|member| !member.is_learner)
            .count()
    }

    fn healthy_voters_beside(&self, member: &Member) -> usize {
        let others = self.members.iter().filter(|other| other.id != member.id);
        others.filter(|other| other.can_vote()).count()
    }

    /// Whether the other members have a quorum while this one is down.
    pub(crate) fn keeps_quorum_without(&self, member: &Member) -> bool {
        self.healthy_voters_beside(member) >= quorum(self.voter_count())
    }

    /// Whether the other members have a quorum once this one has been removed.
    pub(crate) fn keeps_quorum_after_removing(&self, member: &Member) -> bool {
        let remaining_voters = self.voter_count() - usize::from(!member.is_learner);
        self.healthy_voters_beside(member) >= quorum(remaining_voters)
    }

    /// Whether every member is healthy and has a vote. etcd takes a new member only then.
    pub(crate) fn is_whole(&self) -> bool {
        self.members.iter().all(Member::can_vote)
    }

    /// Words such as `cp1 is healthy and cp2 does not answer`.
    pub(crate) fn describe(&self) -> String {
        let mut states = Vec::new();
        for member in &self.members {
            let state = match (member.is_learner, member.is_healthy) {
                (true, _) => "is still a learner",
                (false, true) => "is healthy",
                (false, false) => "does not answer",
            };
            states.push(format!("{} {state}", member.label()));
        }
        states.sort();
        text::listed(states)
    }
}
