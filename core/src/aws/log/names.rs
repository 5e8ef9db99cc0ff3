//! Picks ids and names out of a record that has no white space. Nothing else of a log reaches the caller.

use crate::text;

/// The lower-case word at the start, past any quotes, and what follows it.
fn word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(['"', '\\', '\'', '“', '”', ':', '=']);
    text.split_at(
        text.bytes()
            .take_while(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            .count(),
    )
}

fn after<'t>(text: &'t str, mark: &str) -> Option<&'t str> {
    Some(text.split_once(mark)?.1)
}

/// The subnet id at the start.
pub(super) fn subnet(text: &str) -> Option<&str> {
    const LONGEST: usize = 17;
    let text = text.trim_start_matches(['"', '\\', '\'', '“']);
    let tail = text.strip_prefix("subnet-")?;
    // Where a quote was lost, the next word adjoins the id, and these two start like hexadecimal.
    let is_digit = |&at: &usize| {
        let rest = &tail.as_bytes()[at..];
        matches!(rest, [b'0'..=b'9' | b'a'..=b'f', ..])
            && !rest.starts_with(b"between")
            && !rest.starts_with(b"and")
    };
    let digits = (0..LONGEST).take_while(is_digit).count();
    (digits > 0).then(|| &text[..text::span_of(text, tail).start + digits])
}

pub(super) fn subnets(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("subnet-")
        .filter_map(|(at, _)| subnet(&text[at..]))
}

/// The zone at the start, or in the field that comes first.
pub(super) fn zone(text: &str) -> Option<&str> {
    let text = text.trim_start_matches(['"', '\\', ',']);
    let (name, _) = word(text.strip_prefix("AvailabilityZone").unwrap_or(text));
    let is_zone = name.len() <= 40
        && name.matches('-').count() >= 2
        && name.contains(|c: char| c.is_ascii_digit());
    is_zone.then_some(name)
}

/// The namespace and name of the Service that a record is about.
pub(super) fn service(record: &str) -> Option<(&str, &str)> {
    let (namespace, name) = if let Some(rest) = record.strip_prefix("errorprocessingservice") {
        pair(rest)?
    } else if let Some(rest) = record.strip_prefix("Event(v1.") {
        (field(rest, "Kind:")? == "Service").then_some(())?;
        (field(rest, "Namespace:")?, field(rest, ",Name:")?)
    } else if let Some(rest) = record
        .strip_prefix("Eventoccurred")
        .and_then(|rest| after(rest, "object="))
    {
        field(rest, "kind=")?.starts_with("Service").then_some(())?;
        pair(rest)?
    } else {
        // The same controller reports Ingresses in the same way.
        let is_service =
            |key| field(record, key) == Some("service") || field(record, key) == Some("Service");
        (is_service("\"controller\"") || is_service("\"kind\"") || !names_a_kind(record))
            .then_some(())?;
        (field(record, "\"namespace\"")?, field(record, "\"name\"")?)
    };
    let is_label = |text: &str| (1..=63).contains(&text.len()) && word(text) == (text, "");
    (is_label(namespace) && is_label(name)).then_some((namespace, name))
}

fn names_a_kind(record: &str) -> bool {
    ["\"controller\":", "\"kind\":", "controller.ingress"]
        .iter()
        .any(|mark| record.contains(mark))
}

fn field<'t>(record: &'t str, key: &str) -> Option<&'t str> {
    let value = after(record, key)?.trim_start_matches(['"', '\\', ':', '=']);
    value
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        .next()
}

/// `namespace/name`.
fn pair(text: &str) -> Option<(&str, &str)> {
    let (namespace, rest) = word(text);
    let (name, rest) = word(rest.strip_prefix('/')?);
    // Without its closing quote, the name runs into the next key.
    let name = match rest {
        _ if rest.starts_with("Path=") => name.strip_suffix("field")?,
        _ if rest.starts_with('=') => name.strip_suffix("kind")?,
        _ => name,
    };
    Some((namespace, name))
}
