//! Reads Cilium's ConfigMap, and knows which Helm value each of its ranges comes from.

use ipnet::IpNet;
use serde_json::Value;

use super::daemon_set;
use crate::cidr;
use crate::error::{Error, Result};
use crate::finding::Place;
use crate::manifest::FieldPath;
use crate::ranges::RangeSetting;
use crate::snapshot::views::CONFIG_MAP;
use crate::snapshot::{ObjectRef, Snapshot};

/// A key of the ConfigMap that holds ranges, separated by spaces.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct RangeKey {
    pub name: &'static str,
    /// The path of the Helm value that it is rendered from.
    pub value_path: &'static str,
    /// Whether that value is a list, and not one range.
    is_list: bool,
}

const POOLS: [RangeKey; 2] = [
    RangeKey {
        name: "cluster-pool-ipv4-cidr",
        value_path: "ipam.operator.clusterPoolIPv4PodCIDRList",
        is_list: true,
    },
    RangeKey {
        name: "cluster-pool-ipv6-cidr",
        value_path: "ipam.operator.clusterPoolIPv6PodCIDRList",
        is_list: true,
    },
];
const NATIVE_RANGES: [RangeKey; 2] = [
    RangeKey {
        name: "ipv4-native-routing-cidr",
        value_path: "ipv4NativeRoutingCIDR",
        is_list: false,
    },
    RangeKey {
        name: "ipv6-native-routing-cidr",
        value_path: "ipv6NativeRoutingCIDR",
        is_list: false,
    },
];

impl RangeKey {
    fn of_family([ipv4, ipv6]: [Self; 2], family: IpNet) -> Self {
        if family.addr().is_ipv4() { ipv4 } else { ipv6 }
    }

    /// The ranges from which the operator gives each node a block. It tries them in order.
    pub(super) fn pools(family: IpNet) -> Self {
        Self::of_family(POOLS, family)
    }

    /// The range of the addresses that pods reach without being masqueraded.
    pub(super) fn native_range(family: IpNet) -> Self {
        Self::of_family(NATIVE_RANGES, family)
    }

    /// Puts these ranges in a chart's values.
    pub(super) fn set_value(self, values: &mut Value, ranges: &[IpNet]) {
        let mut texts = ranges.iter().map(IpNet::to_string);
        let value = if self.is_list {
            texts.collect()
        } else {
            texts.next().unwrap_or_default().into()
        };
        FieldPath::of(self.value_path).set_creating_parents(values, value);
    }
}

/// The word for a range's address family in the ConfigMap's keys.
pub(super) fn family_word(range: IpNet) -> &'static str {
    if range.addr().is_ipv4() {
        "ipv4"
    } else {
        "ipv6"
    }
}

pub(super) struct Config {
    pub id: ObjectRef,
    /// It is `null` if the snapshot has no such ConfigMap.
    data: Value,
}

impl Config {
    pub(super) fn read(snapshot: &Snapshot) -> Result<Self> {
        let namespace = daemon_set(snapshot).map_or("kube-system", |object| &object.id.namespace);
        let id = CONFIG_MAP.named(namespace, "cilium-config");
        let data = match snapshot.get(&id) {
            Some(object) => object.read::<Value>()?["data"].take(),
            None => Value::Null,
        };
        Ok(Self { id, data })
    }

    pub(super) fn place(&self, key: &str) -> Place {
        Place::object(&self.id).with_detail(key)
    }

    /// A key's value as it is written.
    pub(super) fn written(&self, key: &str) -> Option<&Value> {
        self.data.get(key)
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        let value = self.data[key].as_str()?.trim();
        (!value.is_empty()).then_some(value)
    }

    pub(super) fn ipam(&self) -> &str {
        self.get("ipam").unwrap_or("cluster-pool")
    }

    pub(super) fn ranges_in(&self, key: &str) -> Result<Vec<IpNet>> {
        let words = self
            .get(key)
            .unwrap_or_default()
            .split(|c: char| c.is_whitespace() || c == ',');
        let parse = |word| match cidr::parse_with_host_bits(word) {
            Ok(range) => Ok(range.trunc()),
            Err(error) => {
                let message = format!(
                    "{}, {key}: {error}. Correct it in the cluster, and capture again",
                    self.id
                );
                Err(Error::new("setting-unclear", message))
            }
        };
        words.filter(|word| !word.is_empty()).map(parse).collect()
    }

    pub(super) fn pool_settings(&self) -> Result<Vec<RangeSetting>> {
        let mut settings = Vec::new();
        for key in POOLS {
            for range in self.ranges_in(key.name)? {
                if self.get(&format!("enable-{}", family_word(range))) != Some("false") {
                    let place = self.place(key.name);
                    settings.push(RangeSetting { range, place });
                }
            }
        }
        Ok(settings)
    }

    /// The prefix length of the block that the operator gives each node.
    pub(super) fn block_length(&self, family: IpNet) -> u8 {
        let written = self.get(&format!("cluster-pool-{}-mask-size", family_word(family)));
        let default = family.max_prefix_len() - 8;
        let length = written.and_then(|length| length.parse().ok());
        length
            .filter(|&length| length <= family.max_prefix_len())
            .unwrap_or(default)
    }

    pub(super) fn routes_natively(&self) -> bool {
        // The second key is the older one.
        self.get("routing-mode") == Some("native") || self.get("tunnel") == Some("disabled")
    }
}
