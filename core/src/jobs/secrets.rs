//! Keeps credentials out of the copies that a plan and its journal hold.
//!
//! An object that is recreated must keep its annotations, and some tools take a password there. A
//! kubelet that joins again must keep its flags.

use serde_json::Value;

use crate::action::host::{CheckJoin, Command, HostCommand, JoinSettings, KubeadmJoin};
use crate::action::object_of_manifest;
use crate::action::{Action, RecreateWithAddresses};
use crate::distro::kubeadm::KUBEADM_FLAGS_FILE;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::plan::Draft;
use crate::snapshot::views::WithMetadata;
use crate::snapshot::{ObjectRef, Snapshot, node_file};

/// Words that mark a credential. The word `secret` alone is not here, because it is mostly followed
/// by the name of a Secret.
const CREDENTIAL_WORDS: [&str; 10] = [
    "password",
    "passwd",
    "passphrase",
    "token",
    "apikey",
    "secretkey",
    "accesskey",
    "clientsecret",
    "credentials",
    "authorization",
];
const WITHHELD: &str = "(withheld)";

/// Makes one word of `API_KEY`, `api-key` and `apiKey`.
fn normalised(text: &str) -> String {
    text.to_ascii_lowercase().replace(['-', '_'], "")
}

/// Whether a text has something like `password: ` or `password=`.
fn assigns(text: &str, word: &str) -> bool {
    let mut after_each_use = text.split(word).skip(1);
    after_each_use.any(|rest| {
        rest.trim_start_matches(['"', '\'', '\\', ' '])
            .starts_with([':', '='])
    })
}

/// Whether a text has something like `https://user:password@host`.
fn has_url_with_password(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let authority = rest.split(['/', ' ', '"', ',']).next().unwrap_or_default();
        authority
            .rsplit_once('@')
            .is_some_and(|(login, _)| login.contains(':'))
    })
}

fn looks_like_credential(key: &str, value: &str) -> bool {
    let key = normalised(key);
    let value = normalised(value);
    let key_names_credential = CREDENTIAL_WORDS.iter().any(|word| key.ends_with(word));
    let is_switch = ["", "true", "false"].contains(&value.as_str());
    let is_private_key = value.contains("begin ") && value.contains("private key");
    (key_names_credential && !is_switch)
        || is_private_key
        || has_url_with_password(&value)
        || CREDENTIAL_WORDS.iter().any(|word| assigns(&value, word))
        || value.contains("bearer ")
}

fn annotation_place(id: &ObjectRef, key: &str) -> Place {
    Place::object(id).with(format!("the annotation {key}"))
}

/// What happens to a value that looks like a credential.
#[derive(Clone, Copy, PartialEq)]
enum Handling {
    Keep,
    Withhold,
}

/// Returns the places of the annotations that look like credentials.
fn screen_manifest(manifest: &mut Value, handling: Handling) -> Vec<Place> {
    let id = object_of_manifest(manifest);
    let mut places = Vec::new();
    let Some(Value::Object(annotations)) = manifest.pointer_mut("/metadata/annotations") else {
        return places;
    };
    for (key, value) in annotations {
        if looks_like_credential(key, value.as_str().unwrap_or_default()) {
            places.push(annotation_place(&id, key));
            if handling == Handling::Withhold {
                *value = WITHHELD.into();
            }
        }
    }
    places
}

/// Returns the places of the kubelet's flags that look like credentials.
fn screen_join(node: &str, join: &mut JoinSettings, handling: Handling) -> Vec<Place> {
    let mut places = Vec::new();
    for (name, value) in &mut join.kubelet_args {
        if name == "manifest-url-header" || looks_like_credential(name, value) {
            places.push(
                Place::file(node_file(node, KUBEADM_FLAGS_FILE), None).with(format!("--{name}")),
            );
            if handling == Handling::Withhold {
                *value = WITHHELD.into();
            }
        }
    }
    places
}

/// Returns the places of a recreated object's annotations that look like credentials, and always
/// blanks them in the plan. The run copies the object from the cluster into the journal, so the
/// plan never needs the values. The reviewer must still be told that the journal will hold them.
fn screen_recreation(
    recreate: &mut RecreateWithAddresses,
    snapshot: &Snapshot,
) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    if recreate.saved.is_none()
        && let Some(object) = snapshot.get(&recreate.object)
    {
        for (key, value) in &object.view::<WithMetadata>()?.metadata.annotations {
            if looks_like_credential(key, value) {
                places.push(annotation_place(&object.id, key));
            }
        }
    }
    for copy in recreate.saved.iter_mut().chain(&mut recreate.endpoints) {
        places.extend(screen_manifest(copy, Handling::Withhold));
    }
    Ok(places)
}

/// Blanks what looks like a credential in the draft's steps, unless the intent accepts the risk.
/// A plan with such a blank has an open risk, so it cannot be applied.
pub(super) fn screen(snapshot: &Snapshot, draft: &mut Draft) -> Result<()> {
    let handling = if draft.accepts(Code::SecretCopied) {
        Handling::Keep
    } else {
        Handling::Withhold
    };
    let mut places = Vec::new();
    for action in draft.all_actions_mut() {
        match action {
            Action::Create(create) => {
                places.extend(screen_manifest(&mut create.manifest, handling))
            }
            Action::RecreateWithAddresses(recreate) => {
                places.extend(screen_recreation(recreate, snapshot)?)
            }
            Action::HostCommand(HostCommand {
                node,
                task:
                    Command::CheckJoin(CheckJoin { join, .. })
                    | Command::KubeadmJoin(KubeadmJoin { join }),
            }) => places.extend(screen_join(node, join, handling)),
            _ => {}
        }
    }
    places.sort_by_cached_key(ToString::to_string);
    places.dedup();
    let message = "These values look like credentials. The plan recreates what holds them, so \
        they would be copied into the plan or its journal.";
    let remedy = "Remove each secret for the duration of the change. Accept this risk only if \
        the values are not secrets.";
    draft.add_findings(Finding::new(Code::SecretCopied, message, remedy).if_found_at(places));
    Ok(())
}
