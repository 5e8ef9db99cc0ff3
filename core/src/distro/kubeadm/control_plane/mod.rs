//! Changes to kubeadm's control planes: their certificates, their endpoint, their addresses, their
//! names and their number.
//!
//! kubeadm has no command for most of these. So the plans edit a control plane's files where they
//! are, which also keeps whatever an operator has added to them.

mod address;
mod certificate_names;
mod dispensable;
mod endpoint;
mod etcd;
mod host;
mod host_change;
pub(super) mod join;
pub(super) mod removal;
pub(super) mod rename;
mod renewal;
mod servers;

use super::{Kubeadm, edited_files, manifest_folder};
use crate::action::host::NameEdit;
use crate::distro::{AddressChange, AddressMove, ControlPlane};
use crate::error::Result;
use crate::finding::Finding;
use crate::inputs::Inputs;
use crate::join::Endpoint;
use crate::plan::Draft;
use crate::snapshot::Snapshot;
pub(super) use host::request_control_planes;

impl ControlPlane for Kubeadm {
    fn edit_certificate_names(
        &self,
        inputs: &mut Inputs<'_>,
        edit: &NameEdit,
        draft: &mut Draft,
    ) -> Result<()> {
        certificate_names::plan(inputs, edit, draft)
    }

    fn renew_certificates(
        &self,
        inputs: &mut Inputs<'_>,
        days: u32,
        draft: &mut Draft,
    ) -> Result<()> {
        renewal::plan(inputs, days, draft)
    }

    fn set_endpoint(
        &self,
        inputs: &mut Inputs<'_>,
        endpoint: &Endpoint,
        draft: &mut Draft,
    ) -> Result<Vec<String>> {
        endpoint::plan(inputs, endpoint, draft)
    }

    fn check_restarts(&self, snapshot: &Snapshot, draft: &Draft) -> Option<Finding> {
        manifest_folder::check_edits(snapshot, &edited_files(draft))
    }

    fn survey_address<'s>(
        &self,
        inputs: &mut Inputs<'s>,
        change: AddressChange<'s>,
        draft: &mut Draft,
    ) -> Result<Option<Box<dyn AddressMove + 's>>> {
        let survey = address::Survey::take(inputs, change, draft)?;
        Ok(survey.map(|survey| Box::new(survey) as _))
    }
}
