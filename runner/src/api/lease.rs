//! The Lease that keeps a cluster to one run at a time.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kuberefit::__runner::{Location, Right};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Api;
use crate::error::{Error, Fault};

/// Longer than a step waits for the API server by default, so that a restart does not cost the Lease.
const DURATION_SECONDS: i64 = 900;
const RENEW_AFTER: Duration = Duration::from_secs(10);
const NAME: &str = "kuberefit";
const NAMESPACE: &str = "kube-system";

pub(crate) struct Lease {
    /// The journal's id and a slash, then this process's own tag.
    holder: String,
    renewed: Option<Instant>,
}

fn location(name: &str) -> Location {
    let [api_version, resource, namespace, name] =
        ["coordination.k8s.io/v1", "leases", NAMESPACE, name].map(str::to_owned);
    Location {
        api_version,
        resource,
        namespace,
        name,
        ..Location::default()
    }
}

impl Lease {
    pub(crate) fn new(journal: &str, process: &str) -> Self {
        Self {
            holder: format!("{journal}/{process}"),
            renewed: None,
        }
    }

    pub(crate) fn rights() -> [Right; 4] {
        [
            ("create", ""),
            ("get", NAME),
            ("patch", NAME),
            ("delete", NAME),
        ]
        .map(|(verb, name)| Right {
            verb,
            at: location(name),
            subresource: "",
        })
    }

    /// Takes the Lease, or renews it if that is due.
    pub(crate) async fn hold(&mut self, api: &Api) -> Result<(), Fault> {
        if self.renewed.is_some_and(|at| at.elapsed() < RENEW_AFTER) {
            return Ok(());
        }
        let reply = api.read(&location(NAME)).await?;
        // Operators' clocks may differ, so all go by the server's.
        let now = reply.date.unwrap_or_else(Timestamp::now);
        let spec = json!({"holderIdentity": self.holder, "leaseDurationSeconds": DURATION_SECONDS, "renewTime": format!("{now:.6}")});
        if reply.status.is_success() {
            let lease: Value = reply.json()?;
            self.may_take(&lease["spec"], now)?;
            let patch = json!([
                {"op": "add", "path": "/metadata/resourceVersion", "value": lease["metadata"]["resourceVersion"]},
                {"op": "add", "path": "/spec", "value": spec},
            ]);
            api.patch(&location(NAME), &patch).await?;
        } else {
            let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": NAME}, "spec": spec});
            api.create(&location(""), &lease).await?;
        }
        self.renewed = Some(Instant::now());
        Ok(())
    }

    fn may_take(&self, spec: &Value, now: Timestamp) -> Result<(), Error> {
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        let journal = |holder: &str| holder.split('/').next().unwrap_or_default().to_owned();
        let renewed = spec["renewTime"]
            .as_str()
            .and_then(|time| time.parse::<Timestamp>().ok())
            .unwrap_or_default();
        let duration =
            SignedDuration::from_secs(spec["leaseDurationSeconds"].as_i64().unwrap_or_default());
        let (age, journal_held) = (now.duration_since(renewed), journal(holder));
        match () {
            () if holder == self.holder || holder.is_empty() => Ok(()),
            () if self.renewed.is_some() => Err(Error::access(
                "lease-lost",
                format!(
                    "a run of the journal {journal_held} has taken the cluster over; let it end, then resume"
                ),
            )),
            () if journal_held == journal(&self.holder) || age >= duration => Ok(()),
            () => Err(Error::access(
                "busy",
                format!(
                    "another run has this cluster: the journal {journal_held}, last heard from {} s ago. Let it end. \
                     If it was killed, resume it or roll it back, or give it up with `kubectl -n {NAMESPACE} delete lease {NAME}`",
                    age.as_secs().max(0)
                ),
            )),
        }
    }

    pub(crate) fn was_taken(&self) -> bool {
        self.renewed.is_some()
    }

    /// Gives the Lease up, if it is still this process's.
    pub(crate) async fn release(&self, api: &Api) -> Result<(), Fault> {
        let lease: Value = api.read(&location(NAME)).await?.json()?;
        if lease["spec"]["holderIdentity"] == *self.holder {
            api.delete(
                &location(NAME),
                json!({"resourceVersion": lease["metadata"]["resourceVersion"]}),
            )
            .await?;
        }
        Ok(())
    }
}
