//! The two intents that this job plans, and the fields that they share.

use crate::error::Result;
use crate::intent::{self, EditTolerations, PinWorkload};
use crate::snapshot::ObjectRef;

pub(crate) enum Request<'i> {
    Pin(&'i PinWorkload),
    Tolerate(&'i EditTolerations),
}

impl Request<'_> {
    pub(super) fn workload_id(&self) -> Result<ObjectRef> {
        match self {
            Self::Pin(pin) => intent::workload_id(&pin.workload),
            Self::Tolerate(edit) => intent::workload_id(&edit.workload),
        }
    }

    pub(super) fn values_path(&self) -> Option<&str> {
        match self {
            Self::Pin(pin) => pin.values_path.as_deref(),
            Self::Tolerate(edit) => edit.values_path.as_deref(),
        }
    }

    pub(super) fn patch_directory(&self) -> Option<&str> {
        match self {
            Self::Pin(pin) => pin.patch_directory.as_deref(),
            Self::Tolerate(edit) => edit.patch_directory.as_deref(),
        }
    }

    pub(super) fn as_pin(&self) -> Option<&PinWorkload> {
        match self {
            Self::Pin(pin) => Some(pin),
            Self::Tolerate(_) => None,
        }
    }
}
