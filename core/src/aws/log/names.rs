//! Extracts subnet ids, zones and Service names from one message (a record) of a controller's log.
//! The record's white space has already been removed.
//!
//! These are the only parts of a log that reach the caller, because a log may hold secrets.

const SUBNET_PREFIX: &str = "subnet-";
const MAX_SUBNET_DIGITS: usize = 17;
const MAX_ZONE_LENGTH: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ServiceName<'l> {
    pub namespace: &'l str,
    pub name: &'l str,
}

/// The subnet id at the start of the text.
pub(super) fn subnet(text: &str) -> Option<&str> {
    let text = text.trim_start_matches(['"', '\\', '\'', '“']);
    let tail = text.strip_prefix(SUBNET_PREFIX)?.as_bytes();
    let digits = (0..MAX_SUBNET_DIGITS)
        .take_while(|&offset| starts_with_id_digit(&tail[offset..]))
        .count();
    if digits == 0 {
        return None;
    }
    Some(&text[..SUBNET_PREFIX.len() + digits])
}

fn starts_with_id_digit(text: &[u8]) -> bool {
    // If the closing quote was lost, the next word touches the id. "between" and "and" start with
    // hexadecimal digits, which must not be read as part of the id.
    if text.starts_with(b"between") || text.starts_with(b"and") {
        return false;
    }
    matches!(text.first(), Some(b'0'..=b'9' | b'a'..=b'f'))
}

/// Every subnet id in the text.
pub(super) fn subnets(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices(SUBNET_PREFIX)
        .filter_map(|(offset, _)| subnet(&text[offset..]))
}

/// The zone at the start of the text, or in an `AvailabilityZone` field that comes first.
pub(super) fn zone(text: &str) -> Option<&str> {
    let text = text.trim_start_matches(['"', '\\', ',']);
    let text = text.strip_prefix("AvailabilityZone").unwrap_or(text);
    let (name, _) = split_first_word(text);
    let looks_like_zone = name.len() <= MAX_ZONE_LENGTH
        && name.matches('-').count() >= 2
        && name.contains(|c: char| c.is_ascii_digit());
    looks_like_zone.then_some(name)
}

/// The Service that a record is about.
pub(super) fn service(record: &str) -> Option<ServiceName<'_>> {
    let service = if let Some(rest) = record.strip_prefix("errorprocessingservice") {
        namespace_and_name(rest)?
    } else if let Some(rest) = record.strip_prefix("Event(v1.") {
        service_in_object_reference(rest)?
    } else if let Some(event) = record.strip_prefix("Eventoccurred")
        && let Some((_, rest)) = event.split_once("object=")
    {
        service_in_structured_event(rest)?
    } else {
        service_in_json(record)?
    };
    let is_valid = is_dns_label(service.namespace) && is_dns_label(service.name);
    is_valid.then_some(service)
}

/// Reads `ObjectReference{Kind:"Service",Namespace:"shop",Name:"web"`.
fn service_in_object_reference(text: &str) -> Option<ServiceName<'_>> {
    if field(text, "Kind:")? != "Service" {
        return None;
    }
    Some(ServiceName {
        namespace: field(text, "Namespace:")?,
        name: field(text, ",Name:")?,
    })
}

/// Reads `"shop/web"kind="Service"`.
fn service_in_structured_event(text: &str) -> Option<ServiceName<'_>> {
    if !field(text, "kind=")?.starts_with("Service") {
        return None;
    }
    namespace_and_name(text)
}

/// Reads a JSON record of the AWS Load Balancer Controller, which reports Ingresses in the same
/// form. A record that names no controller or kind is taken to be about a Service.
fn service_in_json(record: &str) -> Option<ServiceName<'_>> {
    let says_service = |key| matches!(field(record, key), Some("service" | "Service"));
    let is_service = says_service("\"controller\"") || says_service("\"kind\"");
    if !is_service && mentions_a_kind(record) {
        return None;
    }
    Some(ServiceName {
        namespace: field(record, "\"namespace\"")?,
        name: field(record, "\"name\"")?,
    })
}

fn mentions_a_kind(record: &str) -> bool {
    let markers = ["\"controller\":", "\"kind\":", "controller.ingress"];
    markers.iter().any(|marker| record.contains(marker))
}

/// Reads `namespace/name` at the start of the text.
fn namespace_and_name(text: &str) -> Option<ServiceName<'_>> {
    let (namespace, rest) = split_first_word(text);
    let (mut name, rest) = split_first_word(rest.strip_prefix('/')?);
    // If the closing quote was lost, the name runs into the next key: `fieldPath=` or `kind=`.
    if rest.starts_with("Path=") {
        name = name.strip_suffix("field")?;
    } else if rest.starts_with('=') {
        name = name.strip_suffix("kind")?;
    }
    Some(ServiceName { namespace, name })
}

/// The value that follows the first occurrence of `key`.
fn field<'l>(record: &'l str, key: &str) -> Option<&'l str> {
    let (_, rest) = record.split_once(key)?;
    let value = rest.trim_start_matches(['"', '\\', ':', '=']);
    value
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        .next()
}

/// Skips any opening quotes, and splits the text after its first lower-case word.
fn split_first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(['"', '\\', '\'', '“', '”', ':', '=']);
    let length = text.bytes().take_while(|&byte| is_name_byte(byte)).count();
    text.split_at(length)
}

fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.bytes().all(is_name_byte)
}

fn is_name_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')
}
