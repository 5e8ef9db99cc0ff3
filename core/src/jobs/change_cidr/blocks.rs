//! The block of the new range that each Node gets as its `podCIDR`.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde_json::Value;

use super::Shift;
use super::space::Space;
use crate::cidr;
use crate::error::Result;
use crate::plan::{Action, Code, Finding, Step, readdress};
use crate::platform::kubeadm::{CONTROLLER_MANAGER, flag_value};
use crate::snapshot::views::NODE;
use crate::snapshot::{ObjectRef, Snapshot};
use crate::text::counted;

/// Each Node's blocks, before and after.
pub(super) struct Blocks<'s>(pub BTreeMap<&'s str, [Vec<String>; 2]>);

impl<'s> Blocks<'s> {
    pub(super) fn of(snapshot: &'s Snapshot) -> Result<Self> {
        let mut all = BTreeMap::new();
        for object in snapshot.all(NODE) {
            let own = readdress::addresses(&object.view()?);
            all.insert(&*object.id.name, [own.clone(), own]);
        }
        Ok(Self(all))
    }

    pub(super) fn moving(&self) -> impl Iterator<Item = (&'s str, &[Vec<String>; 2])> {
        self.0
            .iter()
            .filter(|(_, [before, after])| before != after)
            .map(|(name, both)| (*name, both))
    }

    /// A block inside the new range stays. Another keeps its offset where that fits and is free.
    pub(super) fn assign(
        &mut self,
        shift: &Shift,
        manager: &Value,
        space: &Space,
    ) -> Option<Finding> {
        let new = shift.new;
        let (family, default) = if new.addr().is_ipv4() {
            ("-ipv4", 24)
        } else {
            ("-ipv6", 64)
        };
        let flag = |suffix: &str| {
            flag_value(
                manager,
                CONTROLLER_MANAGER,
                &format!("node-cidr-mask-size{suffix}"),
            )?
            .parse::<u8>()
            .ok()
        };
        let length = flag(family).or(flag("")).unwrap_or(default);
        let own = self
            .0
            .values_mut()
            .flat_map(|[_, after]| after)
            .filter_map(|text| Some((text.parse::<IpNet>().ok()?, text)));
        let (staying, mut leaving): (Vec<_>, Vec<_>) = own
            .filter(|(block, _)| cidr::same_family(*block, new))
            .partition(|(block, _)| new.contains(block));
        let (needed, count) = (
            staying.len() + leaving.len(),
            cidr::subnet_count(new, length),
        );
        let message = format!(
            "{new} holds {} of /{length}, and the cluster has {}.",
            counted(count.min(1 << 30) as usize, "block"),
            counted(needed, "node")
        );
        let roomy = IpNet::new(
            new.network(),
            length.saturating_sub((4 * needed).next_power_of_two().ilog2() as u8),
        )
        .ok()?;
        let sized = |code| Some(Finding::new(code, &message, space.offer(roomy.trunc())));
        if count > 1 << 16 {
            let remedy = format!("Choose a /{} or smaller.", length - 16);
            return Some(Finding::new(
                Code::RangeTooLarge,
                format!("{new} holds more than 65,536 blocks of /{length}, which kubeadm refuses."),
                remedy,
            ));
        }

        // A Node from before a change of the mask can have a block of another size.
        let covered = |block: &IpNet| {
            let whole = IpNet::new(block.network(), block.prefix_len().min(length))
                .map(|own| own.trunc())
                .ok();
            whole
                .and_then(|whole| whole.subnets(length).ok())
                .into_iter()
                .flatten()
        };
        let mut taken: BTreeSet<IpNet> = staying
            .iter()
            .flat_map(|(block, _)| covered(block))
            .collect();
        leaving.retain_mut(|(block, text)| {
            let home = shift.old.iter().rfind(|old| old.contains(&*block));
            let same = home.and_then(|&old| {
                IpNet::new(cidr::move_address(block.network(), old, new).ok()?, length).ok()
            });
            let same = same
                .map(|own| own.trunc())
                .filter(|&own| new.contains(&own) && taken.insert(own));
            same.map(|own| **text = own.to_string()).is_none()
        });
        let mut free = new
            .subnets(length)
            .into_iter()
            .flatten()
            .filter(|block| !taken.contains(block));
        for (_, text) in leaving {
            let Some(block) = free.next() else {
                return sized(Code::RangeTooSmall);
            };
            *text = block.to_string();
        }
        (count < 2 * needed as u128)
            .then(|| sized(Code::RangeTight))
            .flatten()
    }
}

pub(super) fn recreate_node(
    prefix: &str,
    node: &ObjectRef,
    before: &[String],
    after: &[String],
) -> Step {
    let action = Action::Readdress {
        object: node.clone(),
        before: before.to_vec(),
        after: after.to_vec(),
        bridge: false,
        saved: None,
        endpoints: None,
    };
    let why = "A podCIDR cannot change. All else about the Node is kept, its status too.";
    Step::new(&format!("{prefix}recreate-node@{}", node.name), why, action)
}
