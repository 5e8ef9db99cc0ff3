//! Finds what still names an old address or endpoint once a plan has moved the node or the API.

use crate::finding::{Code, Finding, Place};
use crate::plan::Draft;
use crate::snapshot::node_file;
use crate::snapshot::views::{CONFIG_MAP, DAEMON_SET, DEPLOYMENT, STATEFUL_SET};
use crate::text;

pub(crate) const HOSTS_FILE: &str = "/etc/hosts";

/// Whether a text has this name or address as a whole, and not as part of a longer one.
fn mentions(text: &[u8], host: &str) -> bool {
    let is_part_of_name = |byte: Option<&u8>| {
        byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || b".-".contains(byte))
    };
    memchr::memmem::find_iter(text, host).any(|start| {
        let before = &text[..start];
        // In an object's JSON, a line of an embedded file starts after `\n`.
        let starts_word = !is_part_of_name(before.last()) || before.ends_with(br"\n");
        starts_word && !is_part_of_name(text.get(start + host.len()))
    })
}

/// The note about the objects and `/etc/hosts` files that name one of these hosts after the plan.
pub(crate) fn find_mentions(old_hosts: &[String], draft: &Draft) -> Option<Finding> {
    let after = draft.state();
    let has_old = |text: &[u8]| old_hosts.iter().any(|host| mentions(text, host));
    let mut places = Vec::new();
    for kind in [CONFIG_MAP, DAEMON_SET, DEPLOYMENT, STATEFUL_SET] {
        let objects = after.all(kind).filter(|object| has_old(object.json()));
        places.extend(objects.map(|object| Place::object(&object.id)));
    }
    for path in after
        .node_folders()
        .into_iter()
        .map(|node| node_file(node, HOSTS_FILE))
    {
        if after.file(&path).is_some_and(has_old) {
            places.push(Place::whole_file(path));
        }
    }
    let message = format!(
        "These still name {}, and the plan does not edit them.",
        text::listed(old_hosts)
    );
    let remedy = "Update each one that matters before the old address or name stops working.";
    Finding::new(Code::OldAddressMentioned, message, remedy).if_found_at(places)
}
