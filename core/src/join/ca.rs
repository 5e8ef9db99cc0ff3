//! Computes the hashes with which a joining node verifies its cluster's CA.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use super::validate::{self, MAX_INPUT_BYTES, is_endpoint};
use crate::error::{Error, Result};
use crate::manifest::Reader;
use crate::text;

/// What the ConfigMap `kube-public/cluster-info` tells a joining node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ClusterInfo {
    /// The API server, as `host:port`.
    pub endpoint: String,
    pub ca_hashes: Vec<String>,
}

impl ClusterInfo {
    /// Reads the value of the ConfigMap's `kubeconfig` key.
    pub(crate) fn read(kubeconfig: &str) -> Result<Self> {
        let kubeconfig = parse_document(kubeconfig)?;
        let cluster = current_cluster(&kubeconfig)?;
        let server = cluster["server"].as_str().unwrap_or_default();
        Ok(Self {
            endpoint: endpoint_of_server(server)?,
            ca_hashes: hashes_of_cluster(cluster)?,
        })
    }
}

fn endpoint_of_server(url: &str) -> Result<String> {
    let address = url.strip_prefix("https://").unwrap_or(url);
    let address = address.trim_end_matches('/');
    if is_endpoint(address) {
        return Ok(address.to_owned());
    }
    let with_default_port = format!("{address}:443");
    if is_endpoint(&with_default_port) {
        return Ok(with_default_port);
    }
    Err(validate::invalid(
        "the server in cluster-info is not https://HOST:PORT; correct it there",
    ))
}

/// Returns the value for `--discovery-token-ca-cert-hash`: `sha256:` followed by the hash of the
/// CA's public key.
///
/// The text may be a PEM certificate, the `cluster-info` ConfigMap as YAML or JSON, or a
/// kubeconfig.
///
/// # Errors
///
/// Fails when [`ca_hashes`] does. It also fails if there are several keys, as there are while a CA
/// is being rotated.
///
/// ```
/// let pem = std::fs::read_to_string("tests/certificates/ec.crt")?;
/// let hash = kuberefit::join::ca_hash(&pem)?;
/// assert!(hash.starts_with("sha256:"));
/// assert_eq!(kuberefit::join::ca_hashes(&pem)?, [hash]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn ca_hash(text: &str) -> Result<String> {
    let mut hashes = ca_hashes(text)?;
    if hashes.len() != 1 {
        let message = format!(
            "this bundle has {} CA keys; ask for all the hashes, and give every one of them to \
             kubeadm",
            hashes.len()
        );
        return Err(Error::new("ca-ambiguous", message));
    }
    Ok(hashes.remove(0))
}

/// Like [`ca_hash`], but returns a hash for each distinct key in a bundle, in order.
///
/// # Errors
///
/// Fails if the text holds no certificate, or holds a damaged one.
pub fn ca_hashes(text: &str) -> Result<Vec<String>> {
    text::check_size(text.len(), MAX_INPUT_BYTES, "a certificate or kubeconfig")?;
    let is_pem = text::lines(text).any(|line| line.text.trim_start().starts_with("-----BEGIN "));
    if is_pem {
        return hashes_of_pem(text.as_bytes());
    }
    let document = parse_document(text)?;
    let kubeconfig = match document["data"]["kubeconfig"].as_str() {
        // A line number within the ConfigMap's value would not match the caller's text.
        Some(embedded) => parse_document(embedded).map_err(Error::without_file_and_line)?,
        None => document,
    };
    hashes_of_cluster(current_cluster(&kubeconfig)?)
}

fn invalid_ca(problem: &str) -> Error {
    let message = format!(
        "{problem}; give /etc/kubernetes/pki/ca.crt, or the output of `kubectl get configmap \
         cluster-info -n kube-public -o yaml`"
    );
    Error::new("ca-invalid", message)
}

/// The only YAML or JSON document in the text. It is null if there are none or several.
fn parse_document(text: &str) -> Result<Value> {
    match non_empty_documents(text) {
        Ok(mut documents) if documents.len() == 1 => Ok(documents.remove(0)),
        Ok(_) => Ok(Value::Null),
        Err(cause) => {
            // The parser's message is dropped, because it may quote a kubeconfig's credentials.
            let error = invalid_ca("this is neither PEM nor valid YAML or JSON");
            match cause.line() {
                Some(line) => Err(error.on_line(line)),
                None => Err(error),
            }
        }
    }
}

fn non_empty_documents(text: &str) -> Result<Vec<Value>> {
    let mut reader = Reader::new(text);
    let mut documents = Vec::new();
    while let Some(document) = reader.next_document()? {
        let value = document.root().value()?;
        if !value.is_null() {
            documents.push(value);
        }
    }
    Ok(documents)
}

/// A kubeconfig's only cluster, or the cluster of its current context.
fn current_cluster(kubeconfig: &Value) -> Result<&Value> {
    let entry = match kubeconfig["clusters"].as_array().map(Vec::as_slice) {
        None | Some([]) => {
            return Err(invalid_ca(
                "this is not a single certificate bundle, cluster-info or kubeconfig",
            ));
        }
        Some([only]) => Some(only),
        Some(_) => {
            let context = find_by_name(&kubeconfig["contexts"], &kubeconfig["current-context"]);
            context.and_then(|context| {
                find_by_name(&kubeconfig["clusters"], &context["context"]["cluster"])
            })
        }
    };
    let Some(entry) = entry else {
        let message = "this kubeconfig has several clusters, and its current context names none \
                       of them; choose one";
        return Err(Error::new("ca-ambiguous", message));
    };
    Ok(&entry["cluster"])
}

fn find_by_name<'v>(list: &'v Value, name: &Value) -> Option<&'v Value> {
    let name = name.as_str()?;
    list.as_array()?.iter().find(|entry| entry["name"] == name)
}

fn hashes_of_cluster(cluster: &Value) -> Result<Vec<String>> {
    let Some(data) = cluster["certificate-authority-data"].as_str() else {
        return Err(invalid_ca(
            "this kubeconfig has no certificate-authority-data",
        ));
    };
    let Ok(bundle) = STANDARD.decode(data.replace(char::is_whitespace, "")) else {
        return Err(invalid_ca(
            "certificate-authority-data is not base64; `kubectl config view` needs --raw",
        ));
    };
    hashes_of_pem(&bundle)
}

fn hashes_of_pem(bundle: &[u8]) -> Result<Vec<String>> {
    let damaged = || invalid_ca("a certificate here is damaged or cut short");
    let mut blocks = pem::parse_many(bundle).map_err(|_| damaged())?;
    blocks.retain(|block| block.tag() == "CERTIFICATE");
    // The parser silently skips a block that has no end.
    let begun = String::from_utf8_lossy(bundle)
        .matches("-----BEGIN CERTIFICATE-----")
        .count();
    if blocks.len() != begun {
        return Err(damaged());
    }
    if blocks.is_empty() {
        return Err(invalid_ca("there is no certificate here"));
    }

    let mut hashes = Vec::new();
    for block in blocks {
        let hash = public_key_hash(block.contents()).ok_or_else(damaged)?;
        // A renewed certificate keeps its key, so a bundle can hold the same key twice.
        if !hashes.contains(&hash) {
            hashes.push(hash);
        }
    }
    Ok(hashes)
}

fn public_key_hash(certificate_der: &[u8]) -> Option<String> {
    let certificate = Certificate::from_der(certificate_der).ok()?;
    let public_key = certificate.tbs_certificate().subject_public_key_info();
    Some(format!(
        "sha256:{}",
        text::sha256(&public_key.to_der().ok()?)
    ))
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
