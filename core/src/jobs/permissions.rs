//! The RBAC rules with which a plan can be checked, applied and rolled back.

use std::collections::BTreeSet;

use crate::engine::{RbacRule, rbac};
use crate::error::Result;
use crate::plan::Plan;
use crate::snapshot::{Need, Snapshot};

impl Plan {
    /// The rules of a ClusterRole with which the plan can be applied and rolled back.
    ///
    /// A run first captures the cluster again, so it must be allowed to list whatever the plan was
    /// made from. `snapshot` is that snapshot. The rules do not cover a management plane.
    ///
    /// # Errors
    ///
    /// An object in the snapshot cannot be read.
    pub fn rbac_rules(&self, snapshot: &Snapshot) -> Result<Vec<RbacRule>> {
        // Go through the rounds of a capture, in which each answer may lead to further needs.
        let mut listed = BTreeSet::new();
        loop {
            let count_before = listed.len();
            for need in super::needs(&snapshot.knowing_only(listed.clone()), self.intent())? {
                if let Need::Objects { resource } = need {
                    listed.insert(resource);
                }
            }
            if listed.len() == count_before {
                return Ok(rbac::rules(self, &listed));
            }
        }
    }
}
