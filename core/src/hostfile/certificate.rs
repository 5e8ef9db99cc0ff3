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
