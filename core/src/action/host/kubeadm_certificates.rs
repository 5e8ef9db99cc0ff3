//! The certificates that kubeadm issues on a control plane, and the configuration that it needs to
//! issue one while the API may be down.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::action::Query;

pub(crate) const PKI_FOLDER: &str = "/etc/kubernetes/pki";

/// A certificate, under the name by which kubeadm's commands know it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum KubeadmCertificate {
    Apiserver,
    ApiserverEtcdClient,
    ApiserverKubeletClient,
    FrontProxyClient,
    EtcdServer,
    EtcdPeer,
    EtcdHealthcheckClient,
    #[serde(rename = "admin.conf")]
    Admin,
    #[serde(rename = "super-admin.conf")]
    SuperAdmin,
    #[serde(rename = "controller-manager.conf")]
    ControllerManager,
    #[serde(rename = "scheduler.conf")]
    Scheduler,
}

impl KubeadmCertificate {
    pub(crate) const ALL: [Self; 11] = [
        Self::Apiserver,
        Self::ApiserverEtcdClient,
        Self::ApiserverKubeletClient,
        Self::FrontProxyClient,
        Self::EtcdServer,
        Self::EtcdPeer,
        Self::EtcdHealthcheckClient,
        Self::Admin,
        Self::SuperAdmin,
        Self::ControllerManager,
        Self::Scheduler,
    ];

    pub(crate) fn name(self) -> String {
        json!(self).as_str().unwrap_or_default().to_owned()
    }

    pub(crate) fn is_in_kubeconfig(self) -> bool {
        self.name().ends_with(".conf")
    }

    /// The certificate's file, or the kubeconfig that has it.
    pub(crate) fn path(self) -> String {
        let name = self.name();
        match name.strip_prefix("etcd-") {
            Some(etcd_name) => format!("{PKI_FOLDER}/etcd/{etcd_name}.crt"),
            None if self.is_in_kubeconfig() => format!("/etc/kubernetes/{name}"),
            None => format!("{PKI_FOLDER}/{name}.crt"),
        }
    }

    /// The files that change when the certificate is issued again. The key comes first.
    pub(super) fn files(self) -> Vec<String> {
        let path = self.path();
        match path.strip_suffix(".crt") {
            Some(stem) => vec![format!("{stem}.key"), path],
            None => vec![path],
        }
    }

    /// The CA that signs it, as a path under [`PKI_FOLDER`] without `.crt` or `.key`.
    pub(crate) fn ca(self) -> &'static str {
        if self.name().contains("etcd") {
            "etcd/ca"
        } else if self == Self::FrontProxyClient {
            "front-proxy-ca"
        } else {
            "ca"
        }
    }

    pub(super) fn query(self, node: &str) -> Query {
        if self.is_in_kubeconfig() {
            Query::kubeconfigs(node)
        } else {
            Query::file(node, &self.path())
        }
    }
}

/// What kubeadm must be told about a control plane. Without it, kubeadm would ask the API, guess
/// the host's address, and look its own version up online.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct KubeadmSettings {
    /// The fields of the ClusterConfiguration that affect a certificate.
    #[serde(rename = "settings")]
    pub cluster: Value,
    pub node_name: String,
    /// The API server's `--advertise-address`.
    pub advertised: IpAddr,
}

impl KubeadmSettings {
    /// What kubeadm reads as `--config`. The arguments are further fields of the InitConfiguration
    /// and of the ClusterConfiguration.
    pub(super) fn configuration(&self, init_fields: &Value, cluster_fields: &Value) -> String {
        let mut cluster = self.cluster.clone();
        json_patch::merge(&mut cluster, &json!({"kind": "ClusterConfiguration"}));
        json_patch::merge(&mut cluster, cluster_fields);
        // The CRI socket is never used. But if none is given, kubeadm looks for a container runtime,
        // and fails if the host has two.
        let mut init = json!({
            "apiVersion": self.cluster["apiVersion"],
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": self.advertised},
            "nodeRegistration": {"name": self.node_name, "criSocket": "unix:///run/containerd/containerd.sock"},
        });
        json_patch::merge(&mut init, init_fields);
        format!("---\n{init}\n---\n{cluster}\n")
    }

    pub(super) fn plain_configuration(&self) -> String {
        self.configuration(&json!({}), &json!({}))
    }

    /// The line with which a step shows these settings to a reviewer.
    pub(super) fn describe(&self) -> String {
        format!(
            "for {} at {}, with {}",
            self.node_name, self.advertised, self.cluster
        )
    }
}
