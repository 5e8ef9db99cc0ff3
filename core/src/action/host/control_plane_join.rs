//! What a `kubeadm join` needs in addition if the host joins as a control plane.
//!
//! Another control plane puts the shared CA keys in the Secret `kubeadm-certs`, which kubeadm
//! encrypts with a certificate key. That key is a secret like the token. It exists only in this
//! process and on kubeadm's standard input, and the Secret is deleted after the join.

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::KubeadmSettings;
use super::remove_etcd_member::decide_to_remove;
use crate::action::etcd::no_answer;
use crate::action::{ApiPath, Context, Decision, LocalEtcd, Operation, Query, Right};
use crate::error::Result;
use crate::hostfile::etcd::{EtcdStatus, Member};
use crate::join::{CertificateKey, ControlPlane, Endpoint};
use crate::snapshot::views::{SECRET, WithMetadata};
use crate::snapshot::{ObjectRef, Snapshot};
use crate::text;

const ETCD_PEER_PORT: u16 = 2380;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ControlPlaneJoin {
    /// Where the new API server listens.
    pub advertised: std::net::SocketAddr,
    /// The control plane that uploads the certificates, and through which etcd is reached.
    pub via: String,
    /// The settings of `via`.
    pub kubeadm: KubeadmSettings,
    pub etcd: LocalEtcd,
}

fn uploaded_certificates() -> ObjectRef {
    SECRET.named("kube-system", "kubeadm-certs")
}

fn certificate_key(context: &Context<'_>) -> Result<CertificateKey> {
    let digest = Sha256::new_with_prefix(context.settings.entropy.0)
        .chain_update("certificate key")
        .finalize();
    text::sha256(&digest).parse()
}

impl ControlPlaneJoin {
    pub(super) fn rights() -> Vec<Right> {
        Right::to(&["get"], ApiPath::of(&uploaded_certificates()))
    }

    pub(super) fn queries(&self) -> [Query; 2] {
        [
            self.etcd.query_status(&self.via),
            Query::get(&uploaded_certificates()),
        ]
    }

    /// The part of the JoinConfiguration that makes the host a control plane.
    pub(super) fn configuration(&self, context: &Context<'_>) -> Result<ControlPlane> {
        Ok(ControlPlane {
            certificate_key: Some(certificate_key(context)?),
            advertise_address: Some(self.advertised.ip()),
            bind_port: Some(self.advertised.port()),
        })
    }

    pub(super) fn upload_certificates(&self, context: &Context<'_>) -> Result<Operation> {
        let fields = json!({"certificateKey": certificate_key(context)?.expose()});
        let command = "kubeadm init phase upload-certs --upload-certs \
            --skip-certificate-key-print --config /dev/stdin";
        let input = self.kubeadm.configuration(&fields, &json!({}));
        Ok(Operation::run_with_input(
            &self.via,
            &Vec::from_iter(command.split(' ')),
            input,
        ))
    }

    /// Deletes the uploaded certificates, and the token that kubeadm creates to make them expire.
    pub(super) fn delete_upload(observed: &Snapshot) -> Result<Vec<Operation>> {
        let Some(secret) = observed.get(&uploaded_certificates()) else {
            return Ok(Vec::new());
        };
        let mut deletions = Vec::new();
        for owner in secret.view::<WithMetadata>()?.metadata.owner_references {
            if owner.name.starts_with("bootstrap-token-") {
                let at = ApiPath::of(&SECRET.named("kube-system", &owner.name));
                deletions.push(Operation::Delete { at, uid: None });
            }
        }
        deletions.push(Operation::delete(secret));
        Ok(deletions)
    }

    fn new_member<'s>(&self, status: &'s EtcdStatus) -> Option<&'s Member> {
        status.with_peer_url(&Endpoint::at(self.advertised.ip(), ETCD_PEER_PORT).url())
    }

    /// Whether the host has a vote in etcd. A join that fails halfway leaves at most a learner.
    pub(super) fn has_joined_etcd(&self, observed: &Snapshot) -> Result<bool> {
        let status = observed.etcd_status(&self.via)?;
        let member = status.as_ref().and_then(|status| self.new_member(status));
        Ok(member.is_some_and(|member| !member.is_learner && !member.name.is_empty()))
    }

    /// What must happen before etcd can take the new member. It is `None` if nothing must.
    pub(super) fn prepare_etcd(&self, observed: &Snapshot) -> Result<Option<Decision>> {
        let Some(status) = observed.etcd_status(&self.via)? else {
            return Ok(Some(Decision::Wait(no_answer(&self.via))));
        };
        // kubeadm does not remove the learner of a join that has failed.
        if let Some(leftover) = self.new_member(&status) {
            return Ok(Some(decide_to_remove(
                leftover, &status, &self.etcd, &self.via,
            )));
        }
        if status.is_whole() {
            return Ok(None);
        }
        let reason = format!(
            "etcd takes a member only while all are healthy: {}",
            status.describe()
        );
        Ok(Some(Decision::Wait(reason)))
    }
}
