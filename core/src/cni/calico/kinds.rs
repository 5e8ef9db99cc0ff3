//! Calico's custom resources.

use crate::snapshot::{Kind, Snapshot};

const API: &str = "crd.projectcalico.org/v1";
pub(crate) const POOL: Kind = Kind::new(API, "IPPool");
pub(super) const RESERVATION: Kind = Kind::new(API, "IPReservation");
pub(super) const BGP_PEER: Kind = Kind::new(API, "BGPPeer");
/// From 3.32, Calico can keep its objects in this group instead. Its controllers then react to the
/// deletion of a pool, and a plan does not support that setup.
const V3_POOL: Kind = Kind::new("projectcalico.org/v3", "IPPool");

/// The kinds whose rules can name address ranges.
pub(crate) const POLICIES: [Kind; 4] = [
    Kind::new(API, "NetworkPolicy"),
    Kind::new(API, "GlobalNetworkPolicy"),
    Kind::new(API, "NetworkSet"),
    Kind::new(API, "GlobalNetworkSet"),
];

/// The other kinds that can name a range, or say where it is announced.
pub(super) const OTHER_KINDS_WITH_RANGES: [Kind; 7] = [
    RESERVATION,
    BGP_PEER,
    Kind::new(API, "BGPConfiguration"),
    Kind::new(API, "BGPFilter"),
    Kind::new(API, "StagedNetworkPolicy"),
    Kind::new(API, "StagedGlobalNetworkPolicy"),
    Kind::new(API, "StagedKubernetesNetworkPolicy"),
];

/// A kind in which Calico records the addresses that it has given out.
pub(super) struct AllocationRecord {
    pub kind: Kind,
    /// The field that names the record's block of addresses.
    pub block_field: &'static str,
}

/// The kinds of allocation record, in the order in which a plan deletes them.
pub(super) const ALLOCATION_RECORDS: [AllocationRecord; 3] = [
    AllocationRecord {
        kind: Kind::new(API, "IPAMHandle"),
        block_field: "spec.block",
    },
    AllocationRecord {
        kind: Kind::new(API, "IPAMBlock"),
        block_field: "spec.cidr",
    },
    AllocationRecord {
        kind: Kind::new(API, "BlockAffinity"),
        block_field: "spec.cidr",
    },
];

/// Whether Calico keeps its objects only in the v3 CRDs. A served v3 group is not enough to tell:
/// Calico's API server also serves that group, beside the usual CRDs.
pub(super) fn has_only_v3_crds(snapshot: &Snapshot) -> bool {
    match snapshot.serves(API) {
        Some(has_usual_crds) => {
            !has_usual_crds && snapshot.serves(V3_POOL.api_version) == Some(true)
        }
        None => snapshot.all(POOL).next().is_none() && snapshot.all(V3_POOL).next().is_some(),
    }
}
