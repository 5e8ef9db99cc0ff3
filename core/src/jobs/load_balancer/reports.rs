//! What the controller has said of a Service, in its logs and in Events.

use serde_json::Value;

use crate::aws::{self, Failure, FailureKind, MIN_FREE};
use crate::error::Result;
use crate::plan::Place;
use crate::snapshot::views::{EVENT, Event};
use crate::snapshot::{Kind, ObjectRef, Snapshot};

const NEW_EVENT: Kind = Kind::new("events.k8s.io/v1", "Event");

pub(super) struct Reports(Vec<(Failure, Place)>);

impl Reports {
    /// A line that names no Service may be about this one.
    pub(super) fn read(snapshot: &Snapshot, service: &ObjectRef) -> Result<Self> {
        let mut all = Vec::new();
        for (path, bytes) in snapshot.files_under("logs/") {
            for failure in aws::read_log(bytes).map_err(|error| error.in_file(path))? {
                let place = Place::file(path, failure.line);
                all.push((failure, place));
            }
        }
        let events = snapshot.all(EVENT).chain(snapshot.all(NEW_EVENT));
        for object in events.filter(|object| object.id.namespace == service.namespace) {
            if object.read::<Event>()?.r#type != "Normal" {
                let failure = aws::read_event(&object.read::<Value>()?)
                    .map_err(|error| object.about(&error))?;
                all.extend(
                    failure
                        .filter(|own| own.service.is_some())
                        .map(|own| (own, Place::object(&object.id))),
                );
            }
        }
        all.retain(|(failure, _)| {
            failure
                .service
                .as_ref()
                .is_none_or(|own| *own == service.full_name())
        });
        Ok(Self(all))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One sentence for each thing that was said.
    pub(super) fn told(&self) -> String {
        let mut sentences = Vec::new();
        for (failure, _) in &self.0 {
            let sentence = match (failure.kind, &failure.subnet) {
                (FailureKind::NotEnoughIps, Some(subnet)) => {
                    let mut same = self
                        .0
                        .iter()
                        .filter(|(other, _)| other.subnet == failure.subnet);
                    let zone = same.find_map(|(other, _)| other.zone.as_ref());
                    let zone = zone.map_or(String::new(), |zone| format!(", in {zone},"));
                    format!(
                        "AWS has refused {subnet}{zone} for having fewer than {MIN_FREE} free addresses."
                    )
                }
                _ => format!(
                    "The controller has reported: {}.",
                    failure.message.trim_end_matches('.')
                ),
            };
            if !sentences.contains(&sentence) {
                sentences.push(sentence);
            }
        }
        sentences.join(" ")
    }

    pub(super) fn places(&self) -> impl Iterator<Item = Place> {
        self.0.iter().map(|(_, place)| place.clone())
    }
}
