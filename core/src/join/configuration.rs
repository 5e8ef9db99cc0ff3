//! Writes the JoinConfiguration that `kubeadm join --config` reads.

use std::net::IpAddr;

use serde_json::{Map, Value, json};

use super::command::Command;
use super::flags::{
    ADVERTISE_ADDRESS, BIND_PORT, CERTIFICATE_KEY, DISCOVERY_TOKEN, SKIP_CA_VERIFICATION,
    TLS_BOOTSTRAP_TOKEN, TOKEN,
};
use super::token::{CertificateKey, Token};
use super::validate::{check_ca_hash, check_endpoint, invalid, parse_port};
use crate::error::{Error, Result};
use crate::taint::{self, Taint};
use crate::{labels, manifest};

/// The settings for a node that joins with a token. Unlike a command, a configuration can give the
/// node taints and kubelet flags.
///
/// `Configuration::try_from(&command)` makes one from a [`Command`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Configuration {
    /// The API server, as `host:port`.
    pub endpoint: String,
    /// The token with which the node discovers the cluster. By default it also authenticates the
    /// kubelet.
    pub token: Token,
    /// The hashes of the CA keys that the node accepts, from [`ca_hashes`](super::ca_hashes).
    pub ca_hashes: Vec<String>,
    /// The Node's name. The default is the host's name.
    pub node_name: Option<String>,
    /// The container runtime's socket. By default, kubeadm detects it.
    pub cri_socket: Option<String>,
    /// The Node's taints. `None` keeps kubeadm's default, which taints a control plane node.
    pub taints: Option<Vec<Taint>>,
    /// The kubelet's flags and their values. The names have no leading dashes.
    pub kubelet_args: Vec<(String, String)>,
    /// The preflight checks whose errors are shown only as warnings.
    pub ignore_preflight_errors: Vec<String>,
    /// Set this if the node joins the control plane.
    pub control_plane: Option<ControlPlane>,
    /// The token with which the kubelet authenticates, if it differs from `token`.
    pub tls_bootstrap_token: Option<Token>,
    /// Whether the node may join without a CA hash, and so trust any CA.
    pub unsafe_skip_ca_verification: bool,
    /// The directory on the node that holds kubeadm's patches.
    pub patches: Option<String>,
    /// The phases that kubeadm skips.
    pub skip_phases: Vec<String>,
}

/// The additional settings for a node that joins the control plane.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ControlPlane {
    /// The key that decrypts the uploaded certificates. Without it, the certificates must already
    /// be on the node.
    pub certificate_key: Option<CertificateKey>,
    /// The address that the node's API server advertises.
    pub advertise_address: Option<IpAddr>,
    /// The port on which the node's API server listens.
    pub bind_port: Option<u16>,
}

impl Configuration {
    /// The configuration of a worker, with kubeadm's defaults. The values are not checked until
    /// [`Self::expose_yaml`] is called.
    pub fn new(endpoint: impl Into<String>, token: Token, ca_hashes: Vec<String>) -> Self {
        Self {
            endpoint: endpoint.into(),
            token,
            ca_hashes,
            node_name: None,
            cri_socket: None,
            taints: None,
            kubelet_args: Vec::new(),
            ignore_preflight_errors: Vec::new(),
            control_plane: None,
            tls_bootstrap_token: None,
            unsafe_skip_ca_verification: false,
            patches: None,
            skip_phases: Vec::new(),
        }
    }

    /// Writes the file for kubeadm 1.`minor`, including its secrets. The API version is v1beta4
    /// from 1.31 on, and v1beta3 before that.
    ///
    /// # Errors
    ///
    /// Fails if a field is malformed, if kubeadm is older than 1.22, or if a kubelet flag is
    /// repeated and kubeadm is older than 1.31.
    pub fn expose_yaml(&self, minor: u32) -> Result<String> {
        self.validate()?;
        let (api_version, kubelet_args) = match minor {
            31.. => ("v1beta4", self.kubelet_args_as_list()),
            22.. => ("v1beta3", self.kubelet_args_as_map()?),
            _ => {
                let message = format!(
                    "kubeadm 1.{minor} is older than 1.22; use a join command instead of a \
                     configuration"
                );
                return Err(unsupported(message));
            }
        };
        let mut file = json!({
            "apiVersion": format!("kubeadm.k8s.io/{api_version}"),
            "kind": "JoinConfiguration",
            "discovery": {
                "bootstrapToken": {
                    "apiServerEndpoint": self.endpoint,
                    "token": self.token.expose(),
                    "caCertHashes": list_or_null(&self.ca_hashes),
                    "unsafeSkipCAVerification": self.unsafe_skip_ca_verification.then_some(true),
                },
                "tlsBootstrapToken": self.tls_bootstrap_token.as_ref().map(Token::expose),
            },
            "nodeRegistration": object_or_null(json!({
                "name": self.node_name,
                "criSocket": self.cri_socket,
                "taints": self.taints,
                "kubeletExtraArgs": kubelet_args,
                "ignorePreflightErrors": list_or_null(&self.ignore_preflight_errors),
            })),
            "controlPlane": self.control_plane.as_ref().map(ControlPlane::expose_json),
            "patches": object_or_null(json!({"directory": self.patches})),
            "skipPhases": list_or_null(&self.skip_phases),
        });
        remove_nulls(&mut file);
        manifest::to_yaml(&file)
    }

    fn validate(&self) -> Result<()> {
        check_endpoint(&self.endpoint)?;
        for hash in &self.ca_hashes {
            check_ca_hash(hash)?;
        }
        if self.ca_hashes.is_empty() && !self.unsafe_skip_ca_verification {
            return Err(invalid(
                "there is no CA hash, so the node could not verify which cluster it joins; give \
                 at least one hash",
            ));
        }
        // kubeadm accepts longer names, but the name also becomes the value of the label
        // `kubernetes.io/hostname`, which may have at most 63 characters.
        if let Some(name) = &self.node_name
            && (name.len() > 63 || !labels::is_dns_subdomain(name))
        {
            return Err(invalid(
                "a node's name must be a domain name of at most 63 lower-case letters, digits, \
                 '-' and '.'",
            ));
        }
        if let Some(socket) = &self.cri_socket
            && !is_socket_address(socket)
        {
            return Err(invalid(
                "the CRI socket must look like unix:///run/containerd/containerd.sock",
            ));
        }
        if !self.kubelet_args.iter().all(|(name, _)| is_flag_name(name)) {
            return Err(invalid(
                "give a kubelet flag's name without its leading dashes or its value, as in node-ip",
            ));
        }
        let ignored = &self.ignore_preflight_errors;
        let ignores_all = ignored
            .iter()
            .any(|check| check.eq_ignore_ascii_case("all"));
        if ignores_all && ignored.len() > 1 {
            return Err(invalid(
                "kubeadm refuses `all` together with other preflight checks; keep either `all` \
                 or the others",
            ));
        }
        taint::validate(self.taints.as_deref().unwrap_or_default())
    }

    fn kubelet_args_as_list(&self) -> Value {
        let mut list = Vec::new();
        for (name, value) in &self.kubelet_args {
            list.push(json!({"name": name, "value": value}));
        }
        list_or_null(&list)
    }

    fn kubelet_args_as_map(&self) -> Result<Value> {
        let mut map = Map::new();
        for (name, value) in &self.kubelet_args {
            if map.contains_key(name) {
                let message = format!(
                    "the kubelet flag {name} is repeated, which needs kubeadm 1.31; give it once"
                );
                return Err(unsupported(message));
            }
            map.insert(name.clone(), json!(value));
        }
        Ok(object_or_null(map.into()))
    }
}

impl ControlPlane {
    fn from_command(command: &Command) -> Self {
        let address = command.text_value(ADVERTISE_ADDRESS);
        Self {
            certificate_key: command.certificate_key().cloned(),
            advertise_address: address.and_then(|address| address.parse().ok()),
            bind_port: command.text_value(BIND_PORT).and_then(parse_port),
        }
    }

    fn expose_json(&self) -> Value {
        json!({
            "certificateKey": self.certificate_key.as_ref().map(CertificateKey::expose),
            "localAPIEndpoint": object_or_null(json!({
                "advertiseAddress": self.advertise_address,
                "bindPort": self.bind_port,
            })),
        })
    }
}

/// The conversion drops only `sudo`, the path to kubeadm and the logging flags. Any other flag that
/// a configuration cannot hold is an error.
impl TryFrom<&Command> for Configuration {
    type Error = Error;

    fn try_from(command: &Command) -> Result<Self> {
        check_convertible(command)?;
        // `--token` is the default for both of the more specific flags.
        let default_token = command.token_value(TOKEN);
        let discovery_token = command.token_value(DISCOVERY_TOKEN).or(default_token);
        let tls_bootstrap_token = command.token_value(TLS_BOOTSTRAP_TOKEN).or(default_token);
        let incomplete = || invalid("the command needs an endpoint and a token");
        let endpoint = command.endpoint().ok_or_else(incomplete)?;
        let token = discovery_token.ok_or_else(incomplete)?;

        let mut configuration = Self {
            node_name: command.node_name().map(str::to_owned),
            cri_socket: command.cri_socket().map(str::to_owned),
            ignore_preflight_errors: command.list_values("ignore-preflight-errors"),
            unsafe_skip_ca_verification: command.is_set(SKIP_CA_VERIFICATION),
            patches: command.text_value("patches").map(str::to_owned),
            skip_phases: command.list_values("skip-phases"),
            ..Self::new(endpoint, token.clone(), command.ca_hashes())
        };
        if tls_bootstrap_token != discovery_token {
            configuration.tls_bootstrap_token = tls_bootstrap_token.cloned();
        }
        if command.is_control_plane() {
            configuration.control_plane = Some(ControlPlane::from_command(command));
        }
        Ok(configuration)
    }
}

/// Refuses a command with a flag that the configuration would lose.
fn check_convertible(command: &Command) -> Result<()> {
    for name in ["config", "discovery-file", "dry-run", "rootfs"] {
        if command.is_set(name) {
            let message = format!(
                "--{name} cannot be expressed in this configuration; use a command without it"
            );
            return Err(unsupported(message));
        }
    }
    for name in [CERTIFICATE_KEY, ADVERTISE_ADDRESS, BIND_PORT] {
        if command.is_set(name) && !command.is_control_plane() {
            let message = format!(
                "--{name} does nothing without --control-plane; add --control-plane, or remove \
                 --{name}"
            );
            return Err(invalid(message));
        }
    }
    Ok(())
}

fn unsupported(message: String) -> Error {
    Error::new("join-unsupported", message)
}

fn is_socket_address(text: &str) -> bool {
    text.starts_with('/') || text.starts_with("unix://") || text.starts_with("npipe://")
}

fn is_flag_name(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.chars().all(is_allowed)
}

/// An empty list becomes null, so that it is left out of the file.
fn list_or_null<T: serde::Serialize>(list: &[T]) -> Value {
    if list.is_empty() {
        Value::Null
    } else {
        json!(list)
    }
}

/// An object whose fields are all null becomes null, so that it is left out of the file.
fn object_or_null(object: Value) -> Value {
    match &object {
        Value::Object(fields) if fields.values().all(Value::is_null) => Value::Null,
        _ => object,
    }
}

/// Removes the fields that are null. Empty objects and lists stay, because `controlPlane: {}` and
/// `taints: []` both have a meaning.
fn remove_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(remove_nulls);
    }
}
