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

/// How a node joins by token. Unlike a command, it can give the node taints and kubelet flags.
///
/// `Configuration::try_from(&command)` makes one from a [`Command`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Configuration {
    /// The API server, as `host:port`.
    pub endpoint: String,
    /// The token by which the node finds the cluster, and by default also authenticates.
    pub token: Token,
    /// The CA keys that the node accepts, as [`ca_hashes`](super::ca_hashes) gives them.
    pub ca_hashes: Vec<String>,
    /// The Node's name, in place of the host's.
    pub node_name: Option<String>,
    /// The container runtime's socket, in place of the one that kubeadm detects.
    pub cri_socket: Option<String>,
    /// The Node's taints. `None` leaves kubeadm's default, which taints a control plane.
    pub taints: Option<Vec<Taint>>,
    /// The kubelet's flags and their values. The names have no leading dashes.
    pub kubelet_args: Vec<(String, String)>,
    /// The preflight checks that only warn.
    pub ignore_preflight_errors: Vec<String>,
    /// Set if the node joins the control plane.
    pub control_plane: Option<ControlPlane>,
    /// The token by which the kubelet authenticates, if it is another.
    pub tls_bootstrap_token: Option<Token>,
    /// Whether the node may join with no hash, and so trust any CA.
    pub unsafe_skip_ca_verification: bool,
    /// A folder of patches on the node.
    pub patches: Option<String>,
    /// The phases that kubeadm leaves out.
    pub skip_phases: Vec<String>,
}

/// What a new member of the control plane needs besides.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ControlPlane {
    /// Without it, the certificates must be on the node already.
    pub certificate_key: Option<CertificateKey>,
    /// The address that the node's API server advertises.
    pub advertise_address: Option<IpAddr>,
    /// The port on which it listens.
    pub bind_port: Option<u16>,
}

impl Configuration {
    /// A worker with kubeadm's defaults. [`Self::expose_yaml`] checks the values.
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

    /// The file for kubeadm 1.`minor`: v1beta4 from 1.31, and v1beta3 before. It holds the secrets.
    ///
    /// # Errors
    ///
    /// A field is malformed, kubeadm is older than 1.22, or a kubelet flag is repeated before 1.31.
    pub fn expose_yaml(&self, minor: u32) -> Result<String> {
        self.validate()?;
        let (api_version, kubelet_args) = match minor {
            31.. => ("v1beta4", self.kubelet_args_as_list()),
            22.. => ("v1beta3", self.kubelet_args_as_map()?),
            _ => {
                let message = format!("kubeadm 1.{minor} is older than 1.22; join with a command");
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
                "there is no CA hash, so the node could not tell its cluster from another; give \
                 one",
            ));
        }
        // kubeadm accepts longer names, but the name also becomes the value of a label.
        if let Some(name) = &self.node_name
            && (name.len() > 63 || !labels::is_domain(name))
        {
            return Err(invalid(
                "a node's name has at most 63 lower-case letters, digits, '-' and '.', as a \
                 domain name does",
            ));
        }
        if let Some(socket) = &self.cri_socket
            && !is_socket_address(socket)
        {
            return Err(invalid(
                "the CRI socket must be like unix:///run/containerd/containerd.sock",
            ));
        }
        if !self.kubelet_args.iter().all(|(name, _)| is_flag_name(name)) {
            return Err(invalid(
                "a kubelet flag is named without its leading dashes or its value, as in node-ip",
            ));
        }
        let ignored = &self.ignore_preflight_errors;
        let ignores_all = ignored
            .iter()
            .any(|check| check.eq_ignore_ascii_case("all"));
        if ignores_all && ignored.len() > 1 {
            return Err(invalid(
                "kubeadm refuses `all` beside other preflight checks; keep one or the other",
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

/// Only `sudo`, the path to kubeadm and the logging flags are left behind. A flag that would be lost is an error.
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
            let message =
                format!("--{name} has no place in this configuration; use a command without it");
            return Err(unsupported(message));
        }
    }
    for name in [CERTIFICATE_KEY, ADVERTISE_ADDRESS, BIND_PORT] {
        if command.is_set(name) && !command.is_control_plane() {
            let message =
                format!("--{name} does nothing without --control-plane; add that, or remove it");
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

/// Empty objects and lists stay, because `controlPlane: {}` and `taints: []` both have a meaning.
fn remove_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(remove_nulls);
    }
}
