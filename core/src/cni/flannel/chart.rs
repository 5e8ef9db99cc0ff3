//! Translates a move of the pods into the values of Flannel's Helm chart. An upgrade that changes
//! only the ranges restarts no pod, because the chart does not mention them in its DaemonSet.

use serde_json::json;

use super::{config_map, with_new_ranges};
use crate::config_source::ConfigSource;
use crate::error::Result;
use crate::owner::ChartValues;
use crate::ranges::RangeReplacement;
use crate::snapshot::Snapshot;

/// Each field of `net-conf.json` that holds a range, with the chart value that sets it.
const FIELDS_AND_VALUES: [(&str, &str); 2] = [("Network", "podCidr"), ("IPv6Network", "podCidrv6")];

pub(super) fn values(
    snapshot: &Snapshot,
    replacements: &[RangeReplacement],
) -> Result<Option<ChartValues>> {
    let Some(source) = config_map(snapshot) else {
        return Ok(None);
    };
    let settings = source.read(snapshot)?;
    let ConfigSource::ConfigMap { id, .. } = source else {
        return Ok(None);
    };
    let mut values = ChartValues {
        chart: "flannel",
        object: id,
        defaults: json!({"podCidr": "10.244.0.0/16", "podCidrv6": ""}),
        before: json!({}),
        after: json!({}),
    };
    let edited = with_new_ranges(&settings, replacements);
    for (field, value_name) in FIELDS_AND_VALUES {
        if let Some(range) = edited.get(field) {
            values.before[value_name] = settings.get(field).cloned().unwrap_or("".into());
            values.after[value_name] = range.clone();
        }
    }
    Ok(Some(values))
}
