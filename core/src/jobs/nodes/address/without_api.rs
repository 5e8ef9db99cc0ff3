//! Brings a control plane back that has lost its address, and with it the API.

use super::{OLD_ADDRESS_IS_GONE, has_lost_old_address, survey};
use crate::distro::{self, AddressChange};
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::inputs::Inputs;
use crate::intent::ChangeNodeAddress;
use crate::jobs::blocks::setup::finish_without_api;
use crate::plan::Draft;
use crate::text::listed;

pub(super) fn repair_host<'s>(
    inputs: &mut Inputs<'s>,
    intent: &'s ChangeNodeAddress,
    draft: &mut Draft,
) -> Result<()> {
    let snapshot = inputs.snapshot;
    let ChangeNodeAddress { node, address, .. } = intent;
    let change = AddressChange {
        node,
        address: *address,
        is_resumed: false,
    };
    let Some(address_move) = survey(inputs, distro::REPAIRABLE_WITHOUT_API, change, draft)? else {
        return Ok(());
    };
    if !has_lost_old_address(snapshot, node, address_move.old_addresses())? {
        let message = format!(
            "The API could not be read, although {node} has each address that its control plane uses."
        );
        let remedy = format!(
            "Point your kubeconfig at the API, which may be at {address} by now, and plan again."
        );
        draft.add_findings([Finding::new(Code::InputMissing, message, remedy)]);
        return Ok(());
    }
    draft.start_irreversible_phase("Prepare the new address", OLD_ADDRESS_IS_GONE);
    address_move.prepare(draft)?;
    draft.start_irreversible_phase(
        "Start the control plane at the new address",
        OLD_ADDRESS_IS_GONE,
    );
    address_move.switch(draft)?;
    let old = listed(address_move.old_addresses());
    draft.summary().changes.push(format!(
        "The control plane on {node} uses {address} in place of {old}."
    ));
    let message = "The API is down, so this plan only brings it back. The other nodes, \
        kube-proxy and the pod network still have the old address. If etcd has other members, \
        most of them must be running.";
    let remedy = "After this plan, update your kubeconfig, and plan the same intent again.";
    draft.add_findings([Finding::new(Code::PlanAgain, message, remedy)]);
    finish_without_api(snapshot, draft)
}
