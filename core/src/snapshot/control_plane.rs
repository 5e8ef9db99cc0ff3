//! A host's certificates and kubeconfigs, and what it has seen of etcd.
//!
//! A simulation cannot sign a certificate. So it records each change of one as a sentence in
//! `predicted.yaml`, and the readers here take those sentences into account.

use std::collections::BTreeSet;

use super::views::NODE;
use super::{ETCD_STATUS, KUBECONFIGS, Snapshot, node_file, node_output};
use crate::error::Result;
use crate::hostfile::certificate::{self, Details};
use crate::hostfile::etcd::EtcdStatus;
use crate::hostfile::kubeconfigs::Kubeconfigs;

// Stored snapshots contain these words, so do not reword them.
const HAS_NAME: &str = "has the SAN ";
const LACKS_NAME: &str = "lacks the SAN ";
const IS_RENEWED: &str = "is renewed";

/// How each sentence about a certificate starts.
fn sentence_start(node: &str, path: &str) -> String {
    format!("The certificate in {path} on {node} ")
}

impl Snapshot {
    /// The name or address by which the capture reached the API.
    pub(crate) fn api_host(&self) -> Option<&str> {
        self.header.as_ref()?.api_host.as_deref()
    }

    /// Whether the snapshot was taken from the hosts alone, because the API could not be used.
    pub(crate) fn is_without_api(&self) -> bool {
        if self.knows(NODE) {
            return false;
        }
        match &self.header {
            Some(header) => {
                header.server_version.is_none() || header.gaps.contains_key(&NODE.resource())
            }
            None => !self.node_folders().is_empty(),
        }
    }

    /// The hosts that are known without the Nodes: those that were read, or that the targets name.
    pub(crate) fn named_hosts(&self) -> BTreeSet<&str> {
        let mut hosts = self.node_folders();
        let in_targets = self.header.iter().flat_map(|header| &header.hosts);
        hosts.extend(in_targets.map(String::as_str));
        hosts
    }

    pub(crate) fn kubeconfigs(&self, node: &str) -> Result<Kubeconfigs> {
        self.parse_output(&node_output(node, KUBECONFIGS), Kubeconfigs::parse)
    }

    /// It is `None` if etcd did not answer on this host, or was not asked.
    pub(crate) fn etcd_status(&self, node: &str) -> Result<Option<EtcdStatus>> {
        self.parse_output(&node_output(node, ETCD_STATUS), EtcdStatus::parse)
    }

    /// Simulates a change of etcd's members, in every host's view of them.
    pub(crate) fn edit_etcd_status(&mut self, edit: impl Fn(&mut EtcdStatus)) -> Result<()> {
        let before = self.clone();
        for node in before.node_folders() {
            if let Some(mut status) = before.etcd_status(node)? {
                edit(&mut status);
                self.set_file(node_output(node, ETCD_STATUS), status.to_output());
            }
        }
        Ok(())
    }

    /// The certificate in a `.crt` file or in a kubeconfig.
    pub(crate) fn certificate(&self, node: &str, path: &str) -> Result<Option<Details>> {
        let stored = if path.ends_with(".crt") {
            let file = node_file(node, path);
            let details = self.file(&file).map(certificate::details).transpose();
            details.map_err(|error| error.in_file(file))?
        } else {
            let details = self.kubeconfigs(node)?.certificate(path);
            details.map_err(|error| error.in_file(node_output(node, KUBECONFIGS)))?
        };
        let Some(mut details) = stored else {
            return Ok(None);
        };
        for change in self.effects_not_shown_after(&sentence_start(node, path)) {
            let change = change.trim_end_matches('.');
            if let Some(name) = change.strip_prefix(HAS_NAME) {
                details.names.retain(|other| other != name);
                details.names.push(name.to_owned());
            } else if let Some(name) = change.strip_prefix(LACKS_NAME) {
                details
                    .names
                    .retain(|other| !other.eq_ignore_ascii_case(name));
            } else if change == IS_RENEWED {
                details.not_after = u64::MAX;
                details.expiry = "a time that only the real run will show".into();
            }
        }
        Ok(Some(details))
    }

    pub(crate) fn predict_names(
        &mut self,
        node: &str,
        path: &str,
        added: &[String],
        removed: &[String],
    ) {
        let start = sentence_start(node, path);
        let additions = added.iter().map(|name| (name, HAS_NAME, LACKS_NAME));
        let removals = removed.iter().map(|name| (name, LACKS_NAME, HAS_NAME));
        for (name, change, opposite) in additions.chain(removals) {
            let earlier_change = format!("{start}{opposite}{name}.");
            if self.has_effect_not_shown(&earlier_change) {
                self.forget_effect_not_shown(&earlier_change);
            } else {
                self.note_effect_not_shown(&format!("{start}{change}{name}."));
            }
        }
    }

    pub(crate) fn predict_renewal(&mut self, node: &str, path: &str) {
        self.note_effect_not_shown(&format!("{}{IS_RENEWED}.", sentence_start(node, path)));
    }

    /// Simulates that a certificate is restored from its backup.
    pub(crate) fn forget_certificate_changes(&mut self, node: &str, path: &str) {
        let start = sentence_start(node, path);
        for change in self.clone().effects_not_shown_after(&start) {
            self.forget_effect_not_shown(&format!("{start}{change}"));
        }
    }
}
