//! Keeps a password in an annotation or a kubelet's flag out of the copies that a plan and its journal hold.
//!
//! An object that is deleted and made again must keep its annotations, and some tools take credentials there.

use serde_json::Value;

use crate::error::Result;
use crate::plan::{Action, Code, Draft, Finding, Place, Task, described};
use crate::platform::kubeadm::KUBELET_FLAGS;
use crate::snapshot::views::Described;
use crate::snapshot::{ObjectRef, Snapshot, node_file};

/// Without `secret`, which mostly names a Secret.
const WORDS: [&str; 10] = [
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

/// So that `API_KEY`, `api-key` and `apiKey` are one word.
fn plain(text: &str) -> String {
    text.to_ascii_lowercase().replace(['-', '_'], "")
}

fn is_likely(key: &str, value: &str) -> bool {
    let (key, value) = (plain(key), plain(value));
    let is_set = |word: &&str| {
        let mut rests = value.split(word).skip(1);
        rests.any(|rest| {
            rest.trim_start_matches(['"', '\'', '\\', ' '])
                .starts_with([':', '='])
        })
    };
    let has_login = value.split("://").skip(1).any(|rest| {
        let authority = rest.split(['/', ' ', '"', ',']).next().unwrap_or_default();
        authority
            .rsplit_once('@')
            .is_some_and(|(login, _)| login.contains(':'))
    });
    let is_named =
        WORDS.iter().any(|word| key.ends_with(word)) && !["", "true", "false"].contains(&&*value);
    is_named
        || has_login
        || WORDS.iter().any(is_set)
        || (value.contains("begin ") && value.contains("private key"))
        || value.contains("bearer ")
}

fn place(id: &ObjectRef, key: &str) -> Place {
    Place::object(id).with(format!("the annotation {key}"))
}

/// Lists the annotations of a copy that look like credentials and, unless they are `kept`, blanks them.
fn sift(copy: &mut Value, is_kept: bool, places: &mut Vec<Place>) {
    let id = described(copy);
    let all = copy
        .pointer_mut("/metadata/annotations")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten();
    for (key, value) in
        all.filter(|(key, value)| is_likely(key, value.as_str().unwrap_or_default()))
    {
        places.push(place(&id, key));
        if !is_kept {
            *value = WITHHELD.into();
        }
    }
}

/// A plan with a value withheld from what it would create has an open risk, and so cannot be applied.
pub(super) fn screen(snapshot: &Snapshot, draft: &mut Draft) -> Result<()> {
    let (is_accepted, mut places) = (draft.accepts(Code::SecretCopied), Vec::new());
    let mut uncopied = Vec::new();
    for (action, is_rollback) in draft.actions_mut() {
        match action {
            Action::Create { manifest } => sift(manifest, is_accepted, &mut places),
            // The journal's copy is made from the cluster, so the plan's never needs the value.
            Action::Readdress {
                object,
                saved,
                endpoints,
                ..
            } => {
                uncopied.extend(
                    (saved.is_none() && !is_rollback)
                        .then(|| snapshot.get(object))
                        .flatten(),
                );
                saved
                    .iter_mut()
                    .chain(endpoints)
                    .for_each(|copy| sift(copy, false, &mut places));
            }
            Action::Host {
                node,
                task: Task::TryJoin { join, .. } | Task::Join { join },
            } => {
                let flags = join.kubelet_args.iter_mut();
                for (name, value) in flags
                    .filter(|(name, value)| name == "manifest-url-header" || is_likely(name, value))
                {
                    places.push(
                        Place::file(node_file(node, KUBELET_FLAGS[0].0), None)
                            .with(format!("--{name}")),
                    );
                    if !is_accepted {
                        *value = WITHHELD.into();
                    }
                }
            }
            _ => {}
        }
    }
    for object in uncopied {
        let all = object.view::<Described>()?.metadata.annotations;
        places.extend(
            all.iter()
                .filter(|(key, value)| is_likely(key, value))
                .map(|(key, _)| place(&object.id, key)),
        );
    }
    places.sort_by_cached_key(ToString::to_string);
    places.dedup();
    let message = "These look like credentials. What holds them is made again, from a copy in the plan or its journal.";
    let remedy =
        "Take each secret away for the change. Accept this only for values that are no secrets.";
    draft.raise(Finding::new(Code::SecretCopied, message, remedy).if_found_at(places));
    Ok(())
}
