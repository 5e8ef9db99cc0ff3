//! Edits the SANs in `csr.conf.template`, from which MicroK8s issues the API server's certificate.

use std::net::IpAddr;

use crate::action::host::NameEdit;
use crate::error::{Error, Result};
use crate::hostfile::splice::{Setting, TextEdit};
use crate::text::{self, Line};

/// The line that MicroK8s replaces with the host's own addresses.
const ADDRESS_MARKER: &str = "#MOREIPS";
/// The lowest N for an added `IP.N` or `DNS.N` line. It is well above the host's addresses, which
/// start at 3.
const FIRST_FREE_NUMBER: u32 = 100;

/// A line such as `IP.2 = 10.152.183.1` or `DNS.1 = kubernetes`.
struct Entry<'t> {
    key: &'t str,
    /// The name or address, as a certificate spells it.
    name: String,
    line: Line<'t>,
}

fn entries(template: &str) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    for line in text::lines(template) {
        let setting = line.text.split('#').next().unwrap_or_default();
        let Some((key, value)) = setting.split_once('=') else {
            continue;
        };
        let key = key.trim();
        if key.starts_with("IP.") || key.starts_with("DNS.") {
            let name = match value.trim().parse::<IpAddr>() {
                Ok(address) => address.to_string(),
                Err(_) => value.trim().to_ascii_lowercase(),
            };
            entries.push(Entry { key, name, line });
        }
    }
    entries
}

pub(super) fn names(template: &str) -> Vec<String> {
    entries(template)
        .into_iter()
        .map(|entry| entry.name)
        .collect()
}

/// The edit that adds and removes lines for these names. It is `None` if the template is right.
pub(super) fn edit(template: &str, edit: &NameEdit) -> Result<Option<TextEdit>> {
    let entries = entries(template);
    let needed = edit.needed_for(&names(template));
    let mut changes = Vec::new();
    for entry in entries
        .iter()
        .filter(|entry| needed.remove.contains(&entry.name))
    {
        changes.push((entry.line.start..entry.line.next, String::new()));
    }

    let marker = text::lines(template).find(|line| line.text.trim() == ADDRESS_MARKER);
    let last_entry = entries
        .iter()
        .rfind(|entry| !needed.remove.contains(&entry.name));
    let position = marker
        .map(|line| line.start)
        .or(last_entry.map(|entry| entry.line.start));
    let mut used_keys = Vec::from_iter(entries.iter().map(|entry| entry.key.to_owned()));
    for name in &needed.add {
        let Some(position) = position else {
            let message = "this template has neither an IP entry nor #MOREIPS; correct it, both \
                here and on the node";
            return Err(Error::new("setting-unclear", message));
        };
        let kind = if name.parse::<IpAddr>().is_ok() {
            "IP"
        } else {
            "DNS"
        };
        let mut number = FIRST_FREE_NUMBER;
        while used_keys.contains(&format!("{kind}.{number}")) {
            number += 1;
        }
        used_keys.push(format!("{kind}.{number}"));
        let line = format!("{kind}.{number} = {name}{}", text::newline(template));
        changes.push((position..position, line));
    }
    TextEdit::new(Setting::Line, template, changes)
}
