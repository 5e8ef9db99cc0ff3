//! The names that a serving certificate is good for.

use std::net::IpAddr;

use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use crate::error::{Error, Result};

/// The DNS names and addresses of the first certificate in a PEM file.
pub(crate) fn names(file: &[u8]) -> Result<Vec<String>> {
    let damaged = || {
        Error::new(
            "ca-invalid",
            "this is no PEM certificate, or a damaged one; collect it again",
        )
    };
    let blocks = pem::parse_many(file).map_err(|_| damaged())?;
    let block = blocks
        .iter()
        .find(|block| block.tag() == "CERTIFICATE")
        .ok_or_else(damaged)?;
    let certificate = Certificate::from_der(block.contents()).map_err(|_| damaged())?;
    let extension = certificate
        .tbs_certificate()
        .get_extension::<SubjectAltName>()
        .map_err(|_| damaged())?;
    let names = extension
        .into_iter()
        .flat_map(|(_, names)| names.0)
        .filter_map(|name| match name {
            GeneralName::DnsName(name) => Some(name.to_string()),
            GeneralName::IpAddress(octets) => {
                let four = <[u8; 4]>::try_from(octets.as_bytes()).map(IpAddr::from);
                four.or_else(|_| <[u8; 16]>::try_from(octets.as_bytes()).map(IpAddr::from))
                    .ok()
                    .map(|own| own.to_string())
            }
            _ => None,
        });
    Ok(names.collect())
}
