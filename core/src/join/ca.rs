//! The hashes by which a joining node knows its cluster's CA.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use super::{MAX_BYTES, endpoint_flaw};
use crate::error::{Error, Result};
use crate::manifest::Reader;
use crate::text;

const ADVICE: &str = "give /etc/kubernetes/pki/ca.crt, or `kubectl get configmap cluster-info -n kube-public -o yaml`";

/// What `kube-public/cluster-info` tells a node that would join.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ClusterInfo {
    /// `host:port`.
    pub endpoint: String,
    pub ca_hashes: Vec<String>,
}

impl ClusterInfo {
    /// Reads the ConfigMap's `kubeconfig` key.
    pub(crate) fn read(kubeconfig: &str) -> Result<Self> {
        let kubeconfig = document(kubeconfig)?;
        let cluster = cluster(&kubeconfig)?;
        let server = cluster["server"].as_str().unwrap_or_default();
        let server = server
            .strip_prefix("https://")
            .unwrap_or(server)
            .trim_end_matches('/');
        let endpoint = [server.to_owned(), format!("{server}:443")]
            .into_iter()
            .find(|endpoint| endpoint_flaw(endpoint).is_none())
            .ok_or_else(|| {
                Error::new(
                    "join-invalid",
                    "the server in cluster-info is not https://HOST:PORT; correct it there",
                )
            })?;
        Ok(Self {
            endpoint,
            ca_hashes: of_cluster(cluster)?,
        })
    }
}

/// The value for `--discovery-token-ca-cert-hash`: `sha256:` and the hash of the CA's public key.
///
/// The text is a PEM certificate, the `cluster-info` ConfigMap as YAML or JSON, or a kubeconfig.
///
/// # Errors
///
/// As for [`ca_hashes`], or there are several keys, as while a CA is rotated.
///
/// ```
/// let pem = std::fs::read_to_string("tests/certificates/ec.crt")?;
/// let hash = kuberefit::join::ca_hash(&pem)?;
/// assert!(hash.starts_with("sha256:"));
/// assert_eq!(kuberefit::join::ca_hashes(&pem)?, [hash]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn ca_hash(text: &str) -> Result<String> {
    match <[String; 1]>::try_from(ca_hashes(text)?) {
        Ok([hash]) => Ok(hash),
        Err(all) => {
            let message = format!(
                "this bundle has {} CA keys; ask for all the hashes, and pin each",
                all.len()
            );
            Err(Error::new("ca-ambiguous", message))
        }
    }
}

/// Like [`ca_hash`], for each distinct key of a bundle, in order.
///
/// # Errors
///
/// The text holds no certificate, or one that is damaged.
pub fn ca_hashes(text: &str) -> Result<Vec<String>> {
    text::check_size(text.len(), MAX_BYTES, "a certificate or kubeconfig")?;
    if text::lines(text).any(|line| line.text.trim_start().starts_with("-----BEGIN ")) {
        return of_pem(text.as_bytes());
    }
    let mut root = document(text)?;
    if let Some(kubeconfig) = root["data"]["kubeconfig"].as_str() {
        root = document(kubeconfig).map_err(Error::unplaced)?;
    }
    of_cluster(cluster(&root)?)
}

fn invalid(why: &str) -> Error {
    Error::new("ca-invalid", format!("{why}; {ADVICE}"))
}

fn document(text: &str) -> Result<Value> {
    let read = || -> Result<Value> {
        let mut reader = Reader::new(text);
        let mut found = Vec::new();
        while let Some(document) = reader.next_document()? {
            found.extend(Some(document.root().value()?).filter(|value| !value.is_null()));
        }
        Ok(if found.len() == 1 {
            found.remove(0)
        } else {
            Value::Null
        })
    };
    // The parser's own words may quote a kubeconfig's credentials.
    read().map_err(|cause| {
        let error = invalid("this is neither PEM nor valid YAML or JSON");
        cause.line().into_iter().fold(error, Error::on_line)
    })
}

/// A kubeconfig's only cluster, or that of its current context.
fn cluster(kubeconfig: &Value) -> Result<&Value> {
    let named = |list: &str, name: &Value| {
        kubeconfig[list]
            .as_array()?
            .iter()
            .find(|entry| name.is_string() && entry["name"] == *name)
    };
    let entry = match kubeconfig["clusters"].as_array().map(Vec::as_slice) {
        None | Some([]) => {
            return Err(invalid(
                "this is not one certificate bundle, cluster-info or kubeconfig",
            ));
        }
        Some([only]) => Some(only),
        Some(_) => named("contexts", &kubeconfig["current-context"])
            .and_then(|context| named("clusters", &context["context"]["cluster"])),
    };
    let message = "this kubeconfig has several clusters, and its current context names none of them; choose one";
    entry
        .map(|entry| &entry["cluster"])
        .ok_or_else(|| Error::new("ca-ambiguous", message))
}

fn of_cluster(cluster: &Value) -> Result<Vec<String>> {
    let data = cluster["certificate-authority-data"].as_str();
    let data = data.ok_or_else(|| invalid("this kubeconfig has no certificate-authority-data"))?;
    let pem = STANDARD.decode(data.replace(char::is_whitespace, ""));
    of_pem(&pem.map_err(|_| {
        invalid("certificate-authority-data is not base64; `kubectl config view` needs --raw")
    })?)
}

fn of_pem(bundle: &[u8]) -> Result<Vec<String>> {
    let damaged = || invalid("a certificate here is damaged or cut short");
    let mut blocks = pem::parse_many(bundle).map_err(|_| damaged())?;
    blocks.retain(|block| block.tag() == "CERTIFICATE");
    // The parser passes over a block that has no end.
    if blocks.len()
        != String::from_utf8_lossy(bundle)
            .matches("-----BEGIN CERTIFICATE-----")
            .count()
    {
        return Err(damaged());
    }
    let mut hashes = Vec::new();
    for block in blocks {
        let certificate = Certificate::from_der(block.contents()).map_err(|_| damaged())?;
        let key = certificate
            .tbs_certificate()
            .subject_public_key_info()
            .to_der()
            .map_err(|_| damaged())?;
        let hash = format!("sha256:{}", text::sha256(&key));
        // A renewed certificate keeps its key.
        if !hashes.contains(&hash) {
            hashes.push(hash);
        }
    }
    if hashes.is_empty() {
        Err(invalid("there is no certificate here"))
    } else {
        Ok(hashes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_endpoint_always_has_a_port() {
        let data = STANDARD.encode(include_str!("../../tests/certificates/rsa.crt"));
        let endpoint = |server: &str| {
            let kubeconfig = format!(
                "clusters:\n- cluster: {{server: '{server}', certificate-authority-data: {data}}}"
            );
            ClusterInfo::read(&kubeconfig)
                .ok()
                .map(|info| info.endpoint)
        };
        assert_eq!(
            endpoint("https://192.0.2.10:6443").unwrap(),
            "192.0.2.10:6443"
        );
        assert_eq!(
            endpoint("https://api.example.com/").unwrap(),
            "api.example.com:443"
        );
        assert_eq!(
            endpoint("https://[2001:db8::a]").unwrap(),
            "[2001:db8::a]:443"
        );
        assert_eq!(
            ["", "http://a:80", "https://a/k8s/c-1"].map(endpoint),
            [None, None, None]
        );
    }
}
