//! The Lease that allows only one run at a time on a cluster.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::core::params::Preconditions;
use kuberefit::__runner::{ApiPath, PLAN_ANNOTATION, STARTED_BY_ANNOTATION, lease_path};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::client::Api;
use crate::error::{AttemptError, Error};

/// How long the Lease lasts without a renewal. This is longer than a step waits for the API server
/// by default, so a run does not lose the Lease while the server restarts.
const DURATION_SECONDS: i64 = 900;
const RENEW_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Lease {
    /// This process's holderIdentity, in the form `JOURNAL_ID/PROCESS_ID`. Both parts are random.
    /// A resumed run has the same journal ID, and a new process ID.
    identity: String,
    /// When this process last took or renewed the Lease.
    renewed_at: Option<Instant>,
    annotations: Value,
}

impl Lease {
    pub(crate) fn new(journal_id: &str, process_id: &str) -> Self {
        Self {
            identity: format!("{journal_id}/{process_id}"),
            renewed_at: None,
            annotations: json!({}),
        }
    }

    /// Makes the Lease tell other people who runs which plan.
    pub(crate) fn announcing(mut self, plan_title: &str) -> Self {
        let user = std::env::var("USER").unwrap_or_else(|_| "someone".into());
        let hostname = gethostname::gethostname();
        let machine = hostname.to_string_lossy();
        self.annotations = json!({
            PLAN_ANNOTATION: plan_title,
            STARTED_BY_ANNOTATION: format!("{user}@{machine}"),
        });
        self
    }

    /// Takes the Lease, or renews it if a renewal is due.
    pub(crate) async fn take_or_renew(&mut self, api: &Api) -> Result<(), AttemptError> {
        if let Some(renewed_at) = self.renewed_at
            && renewed_at.elapsed() < RENEW_INTERVAL
        {
            return Ok(());
        }
        let reply = api.get_reply(&lease_path()).await?;
        // The clocks of two operators may differ, so every run uses the server's clock.
        let now = reply.server_time();
        let spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": DURATION_SECONDS,
            "renewTime": format!("{now:.6}"),
        });
        if reply.status.is_success() {
            let existing: Value = reply.json()?;
            self.check_available(&existing, now)?;
            let version = &existing["metadata"]["resourceVersion"];
            // With the resourceVersion, the patch fails if another run has just taken the Lease.
            let patch = json!([
                {"op": "add", "path": "/metadata/resourceVersion", "value": version},
                {"op": "add", "path": "/metadata/annotations", "value": self.annotations},
                {"op": "add", "path": "/spec", "value": spec},
            ]);
            api.patch(&lease_path(), &patch).await?;
        } else {
            let manifest = json!({
                "apiVersion": lease_path().api_version,
                "kind": "Lease",
                "metadata": {"name": lease_path().name, "annotations": self.annotations},
                "spec": spec,
            });
            api.create(&collection_location(), &manifest).await?;
        }
        self.renewed_at = Some(Instant::now());
        Ok(())
    }

    /// Fails if this process may not take or renew the existing Lease.
    fn check_available(&self, existing: &Value, now: Timestamp) -> Result<(), Error> {
        let spec = &existing["spec"];
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        if holder == self.identity || holder.is_empty() {
            return Ok(());
        }
        let holder_journal = journal_id(holder);
        // Another run has taken the Lease from this process. That is an error even if the journal
        // ID is the same, because that run then uses a copy of the journal.
        if self.was_ever_held() {
            let message = format!(
                "a run with the journal ID {holder_journal} has taken over the cluster's Lease; \
                 wait for it to finish, then resume"
            );
            return Err(Error::new("lease-lost", message));
        }
        // Take over the Lease from an earlier run of the same journal. That run must have ended,
        // because this process has locked the journal.
        if holder_journal == journal_id(&self.identity) {
            return Ok(());
        }

        let renew_time: Timestamp = spec["renewTime"]
            .as_str()
            .and_then(|time| time.parse().ok())
            .unwrap_or_default();
        let age = now.duration_since(renew_time);
        let duration_seconds = spec["leaseDurationSeconds"].as_i64().unwrap_or_default();
        if age >= SignedDuration::from_secs(duration_seconds) {
            return Ok(());
        }
        let age_seconds = age.as_secs().max(0);
        let starter = existing["metadata"]["annotations"][STARTED_BY_ANNOTATION].as_str();
        let starter = starter
            .map(|name| format!(", for {name}"))
            .unwrap_or_default();
        let ApiPath {
            namespace, name, ..
        } = lease_path();
        let message = format!(
            "another run holds the cluster's Lease{starter}. Its journal ID is {holder_journal}, \
             and it renewed the Lease {age_seconds} s ago. Wait for it to finish. If it was \
             killed, resume it, roll it back, or abandon it with `kubectl -n {namespace} delete \
             lease {name}`"
        );
        Err(Error::new("busy", message))
    }

    /// Tells whether this process has ever held the Lease.
    pub(crate) fn was_ever_held(&self) -> bool {
        self.renewed_at.is_some()
    }

    /// Deletes the Lease if this process still holds it.
    pub(crate) async fn release(&self, api: &Api) -> Result<(), AttemptError> {
        let existing: Value = api.get_reply(&lease_path()).await?.json()?;
        if existing["spec"]["holderIdentity"] != *self.identity {
            return Ok(());
        }
        let version = existing["metadata"]["resourceVersion"].as_str();
        let preconditions = Preconditions {
            resource_version: version.map(str::to_owned),
            uid: None,
        };
        api.delete(&lease_path(), preconditions).await
    }
}

fn journal_id(holder_identity: &str) -> &str {
    holder_identity.split('/').next().unwrap_or_default()
}

fn collection_location() -> ApiPath {
    ApiPath {
        name: String::new(),
        ..lease_path()
    }
}
