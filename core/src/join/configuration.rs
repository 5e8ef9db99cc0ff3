//! The JoinConfiguration that `kubeadm join --config` reads.

use std::net::IpAddr;

use serde_json::{Map, Value, json};

use super::flags::{
    ADDRESS, Argument, DISCOVERY_TOKEN, KEY, PORT, TLS_TOKEN, TOKEN, UNVERIFIED, invalid,
};
use super::{CertificateKey, Command, Token, endpoint_flaw, hash_flaw};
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

fn unsupported(why: String) -> Error {
    Error::new("join-unsupported", why)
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
        self.check()?;
        let (version, kubelet_args) = match minor {
            31.. => {
                let list = self
                    .kubelet_args
                    .iter()
                    .map(|(name, value)| json!({"name": name, "value": value}));
                ("v1beta4", unless_empty(&list.collect::<Vec<_>>()))
            }
            22.. => ("v1beta3", self.kubelet_map()?),
            _ => {
                return Err(unsupported(format!(
                    "kubeadm 1.{minor} is older than 1.22; join with a command"
                )));
            }
        };
        let control_plane = self.control_plane.as_ref().map(|own| {
            let local =
                json!({"advertiseAddress": own.advertise_address, "bindPort": own.bind_port});
            json!({
                "certificateKey": own.certificate_key.as_ref().map(CertificateKey::expose),
                "localAPIEndpoint": unless_unset(local),
            })
        });
        let mut file = json!({
            "apiVersion": format!("kubeadm.k8s.io/{version}"),
            "kind": "JoinConfiguration",
            "discovery": {
                "bootstrapToken": {
                    "apiServerEndpoint": self.endpoint,
                    "token": self.token.expose(),
                    "caCertHashes": unless_empty(&self.ca_hashes),
                    "unsafeSkipCAVerification": self.unsafe_skip_ca_verification.then_some(true),
                },
                "tlsBootstrapToken": self.tls_bootstrap_token.as_ref().map(Token::expose),
            },
            "nodeRegistration": unless_unset(json!({
                "name": self.node_name,
                "criSocket": self.cri_socket,
                "taints": self.taints,
                "kubeletExtraArgs": kubelet_args,
                "ignorePreflightErrors": unless_empty(&self.ignore_preflight_errors),
            })),
            "controlPlane": control_plane,
            "patches": unless_unset(json!({"directory": self.patches})),
            "skipPhases": unless_empty(&self.skip_phases),
        });
        drop_nulls(&mut file);
        manifest::to_yaml(&file)
    }

    fn check(&self) -> Result<()> {
        let is_flag = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let ignored = &self.ignore_preflight_errors;
        let rules = [
            (
                self.ca_hashes.is_empty() && !self.unsafe_skip_ca_verification,
                "there is no CA hash, so the node could not tell its cluster from another; give one",
            ),
            (
                // kubeadm takes longer names, but the name becomes the value of a label.
                self.node_name
                    .as_ref()
                    .is_some_and(|name| name.len() > 63 || !labels::is_domain(name)),
                "a node's name has at most 63 lower-case letters, digits, '-' and '.', as a domain name does",
            ),
            (
                self.cri_socket.as_ref().is_some_and(|url| {
                    !["/", "unix://", "npipe://"]
                        .iter()
                        .any(|s| url.starts_with(s))
                }),
                "the CRI socket must be like unix:///run/containerd/containerd.sock",
            ),
            (
                !self.kubelet_args.iter().all(|(name, _)| is_flag(name)),
                "a kubelet flag is named without its leading dashes or its value, as in node-ip",
            ),
            (
                ignored.len() > 1
                    && ignored
                        .iter()
                        .any(|check| check.eq_ignore_ascii_case("all")),
                "kubeadm refuses `all` beside other preflight checks; keep one or the other",
            ),
        ];
        let flaw = endpoint_flaw(&self.endpoint)
            .or_else(|| self.ca_hashes.iter().find_map(|hash| hash_flaw(hash)))
            .or_else(|| {
                rules
                    .into_iter()
                    .find_map(|(is_broken, why)| is_broken.then_some(why))
            });
        match flaw {
            Some(flaw) => Err(invalid(flaw)),
            None => taint::validate(self.taints.as_deref().unwrap_or_default()),
        }
    }

    fn kubelet_map(&self) -> Result<Value> {
        let mut map = Map::new();
        for (name, value) in &self.kubelet_args {
            if map.insert(name.clone(), json!(value)).is_some() {
                let why = format!(
                    "the kubelet flag {name} is repeated, which needs kubeadm 1.31; give it once"
                );
                return Err(unsupported(why));
            }
        }
        Ok(unless_unset(map.into()))
    }
}

fn unless_empty<T: serde::Serialize>(list: &[T]) -> Value {
    if list.is_empty() {
        Value::Null
    } else {
        json!(list)
    }
}

fn unless_unset(object: Value) -> Value {
    if object
        .as_object()
        .is_some_and(|fields| fields.values().all(Value::is_null))
    {
        Value::Null
    } else {
        object
    }
}

/// Empty values stay: `controlPlane: {}` and `taints: []` both mean something.
fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}

/// Only `sudo`, the path to kubeadm and the logging flags are left behind. A flag that would be lost is an error.
impl TryFrom<&Command> for Configuration {
    type Error = Error;

    fn try_from(command: &Command) -> Result<Self> {
        let first_set =
            |names: &[&'static str]| names.iter().copied().find(|name| command.is_set(name));
        if let Some(name) = first_set(&["config", "discovery-file", "dry-run", "rootfs"]) {
            return Err(unsupported(format!(
                "--{name} has no place in this configuration; use a command without it"
            )));
        }
        if let Some(name) = first_set(&[KEY, ADDRESS, PORT]).filter(|_| !command.is_control_plane())
        {
            return Err(invalid(format!(
                "--{name} does nothing without --control-plane; add that, or remove it"
            )));
        }
        let token_of = |name| command.token_of(name).or(command.token_of(TOKEN));
        let (Some(endpoint), Some(token)) = (command.endpoint(), token_of(DISCOVERY_TOKEN)) else {
            return Err(invalid("the command needs an endpoint and a token"));
        };
        let control_plane = command.is_control_plane().then(|| ControlPlane {
            certificate_key: if let Some(Argument::Key(key)) = command.last(KEY) {
                Some(key.clone())
            } else {
                None
            },
            advertise_address: command
                .text(ADDRESS)
                .and_then(|address| address.parse().ok()),
            bind_port: command.text(PORT).and_then(super::port),
        });
        Ok(Self {
            node_name: command.node_name().map(str::to_owned),
            cri_socket: command.cri_socket().map(str::to_owned),
            ignore_preflight_errors: command.list("ignore-preflight-errors"),
            control_plane,
            tls_bootstrap_token: token_of(TLS_TOKEN).filter(|own| *own != token).cloned(),
            unsafe_skip_ca_verification: command.is_set(UNVERIFIED),
            patches: command.text("patches").map(str::to_owned),
            skip_phases: command.list("skip-phases"),
            ..Self::new(endpoint, token.clone(), command.ca_hashes())
        })
    }
}
