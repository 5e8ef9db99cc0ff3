//! Reads the subject alternative names (SANs) and the expiry of a certificate, such as the API server's.

use std::net::IpAddr;

use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use crate::error::{Error, Result};

fn damaged() -> Error {
    // The code is public, and covers every certificate, not only that of a CA.
    Error::new(
        "ca-invalid",
        "this is not a PEM certificate, or it is damaged; collect it again",
    )
}

/// The first certificate in a PEM file.
fn parse(file: &[u8]) -> Result<Certificate> {
    let blocks = pem::parse_many(file).map_err(|_| damaged())?;
    let block = blocks
        .iter()
        .find(|block| block.tag() == "CERTIFICATE")
        .ok_or_else(damaged)?;
    Certificate::from_der(block.contents()).map_err(|_| damaged())
}

/// When the first certificate in a PEM file expires, in RFC 3339 format.
pub(crate) fn expiry(file: &[u8]) -> Result<String> {
    let not_after = parse(file)?.tbs_certificate().validity().not_after;
    Ok(not_after.to_date_time().to_string())
}

/// The DNS names and addresses of the first certificate in a PEM file.
pub(crate) fn names(file: &[u8]) -> Result<Vec<String>> {
    let certificate = parse(file)?;
    let extension = certificate
        .tbs_certificate()
        .get_extension::<SubjectAltName>()
        .map_err(|_| damaged())?;
    let Some((_is_critical, SubjectAltName(sans))) = extension else {
        return Ok(Vec::new());
    };
    Ok(sans.iter().filter_map(dns_name_or_address).collect())
}

fn dns_name_or_address(san: &GeneralName) -> Option<String> {
    match san {
        GeneralName::DnsName(name) => Some(name.to_string()),
        GeneralName::IpAddress(octets) => Some(ip_address(octets.as_bytes())?.to_string()),
        _ => None,
    }
}

fn ip_address(octets: &[u8]) -> Option<IpAddr> {
    if let Ok(ipv4) = <[u8; 4]>::try_from(octets) {
        return Some(ipv4.into());
    }
    let ipv6 = <[u8; 16]>::try_from(octets).ok()?;
    Some(ipv6.into())
}

/// What a plan needs to know about a certificate.
#[derive(Clone)]
pub(crate) struct Details {
    pub common_name: String,
    /// Its SANs.
    pub names: Vec<String>,
    /// When it became valid, in seconds since 1970.
    pub not_before: u64,
    /// When it expires, in seconds since 1970.
    pub not_after: u64,
    /// When it expires, in RFC 3339 format.
    pub expiry: String,
    /// The type of its key, as kubeadm's `encryptionAlgorithm` spells it.
    pub key_type: &'static str,
}

/// Reads the first certificate in a PEM file.
pub(crate) fn details(file: &[u8]) -> Result<Details> {
    let certificate = parse(file)?;
    let content = certificate.tbs_certificate();
    let subject = content.subject().to_string();
    let common_name = subject.split(',').find_map(|part| part.strip_prefix("CN="));
    let public_key = content
        .subject_public_key_info()
        .subject_public_key
        .raw_bytes();
    Ok(Details {
        common_name: common_name.unwrap_or_default().to_owned(),
        names: names(file)?,
        not_before: content.validity().not_before.to_unix_duration().as_secs(),
        not_after: content.validity().not_after.to_unix_duration().as_secs(),
        expiry: expiry(file)?,
        key_type: key_type(public_key.len()),
    })
}

/// The length of a public key, in bytes, tells apart all the types that kubeadm can make.
fn key_type(length: usize) -> &'static str {
    match length {
        0..=65 => "ECDSA-P256",
        66..=97 => "ECDSA-P384",
        98..384 => "RSA-2048",
        384..512 => "RSA-3072",
        512.. => "RSA-4096",
    }
}

/// Whether a client accepts a certificate with these SANs for a host. A wildcard stands for one label.
pub(crate) fn covers(names: &[String], host: &str) -> bool {
    let parent_domain = host.split_once('.').map(|(_, parent)| parent);
    names.iter().any(|name| {
        let wildcard_domain = name.strip_prefix("*.");
        name.eq_ignore_ascii_case(host)
            || (wildcard_domain.is_some() && wildcard_domain == parent_domain)
    })
}
