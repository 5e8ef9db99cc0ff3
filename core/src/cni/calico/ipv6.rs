//! Adds IPv6 to a Calico that has only IPv4: a pool, calico-node's variables, and the setting with
//! which the CNI plugin asks for a second address.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::kinds::POOL;
use super::pool::Pool;
use super::steps::{release_blocks, roll_out, set_disabled};
use super::survey::tunnel_annotations;
use super::{cni_config, config_map, daemon_set, variable_field};
use crate::action::host::{HostCommand, RemoveFromHost};
use crate::action::{Create, Delete, Effect, SetFields, Target};
use crate::cidr;
use crate::cni::{Ipv6Requirements, PoolAddition};
use crate::error::Result;
use crate::field_edits::{FieldEdit, FieldEdits};
use crate::finding::{Code, Finding};
use crate::manifest::FieldPath;
use crate::plan::{Draft, Step, triggers_of};
use crate::ranges::{AddressSpace, RangeMove};
use crate::snapshot::views::NODE;
use crate::snapshot::{ObjectRef, Snapshot};
use crate::text::{self, counted};

/// The name that calico-node would give the pool.
const POOL_NAME: &str = "default-ipv6-ippool";
const CREATE_POOL_STEP: &str = "create-pool";
const BLOCK_SIZE: u8 = 122;
/// Calico 3.23 is the first that has VXLAN over IPv6.
const FIRST_MINOR_WITH_IPV6_VXLAN: u32 = 23;

/// The settings of the IPv6 pool, which follow those of the IPv4 pool.
pub(crate) struct Ipv6Pool {
    range: IpNet,
    vxlan_mode: String,
    nat_outgoing: bool,
    /// Whether Calico is new enough to have `assignmentMode`, which its CRD then fills in.
    has_assignment_mode: bool,
}

impl Ipv6Pool {
    pub(crate) fn of(snapshot: &Snapshot, range: IpNet) -> Result<Self> {
        let model = ipv4_pool(snapshot)?.map(|pool| pool.spec());
        let model = Value::Object(model.unwrap_or_default());
        Ok(Self {
            range,
            vxlan_mode: model["vxlanMode"].as_str().unwrap_or("Never").into(),
            // A public range is meant to be routed.
            nat_outgoing: model["natOutgoing"] == true && cidr::is_private(range),
            has_assignment_mode: model["assignmentMode"].is_string(),
        })
    }

    fn manifest(&self) -> Value {
        let mut manifest = json!({
            "apiVersion": POOL.api_version,
            "kind": POOL.name,
            "metadata": {"name": POOL_NAME},
            "spec": {
                "allowedUses": ["Workload", "Tunnel"],
                "blockSize": BLOCK_SIZE,
                "cidr": self.range,
                "ipipMode": "Never",
                "natOutgoing": self.nat_outgoing,
                "nodeSelector": "all()",
                "vxlanMode": self.vxlan_mode,
            },
        });
        if self.has_assignment_mode {
            manifest["spec"]["assignmentMode"] = "Automatic".into();
        }
        manifest
    }

    /// The objects that must change, in their order, each with a name for its step. calico-node
    /// copies the ConfigMap's setting to its host when it starts, so the ConfigMap comes first.
    pub(crate) fn objects_to_edit() -> [(&'static str, ObjectRef); 2] {
        [
            ("calico-config", config_map()),
            ("calico-node", daemon_set()),
        ]
    }

    /// The edits that one of those objects needs, whether it is in the cluster or in a manifest.
    pub(crate) fn edits_of(&self, object: &Value) -> FieldEdits {
        let fields = if object["kind"] == "ConfigMap" {
            Vec::from_iter(cni_config_edit(object))
        } else {
            self.variable_edits(object)
        };
        FieldEdits {
            within: None,
            fields,
        }
    }

    fn variable_edits(&self, daemon_set: &Value) -> Vec<FieldEdit> {
        let value_of = |name: &str| variable_field(name).get(daemon_set)?["value"].as_str();
        let mut wanted = vec![
            ("IP6", "autodetect".to_owned()),
            ("FELIX_IPV6SUPPORT", "true".to_owned()),
            ("CALICO_IPV6POOL_CIDR", self.range.to_string()),
            ("CALICO_IPV6POOL_VXLAN", self.vxlan_mode.clone()),
            (
                "CALICO_IPV6POOL_NAT_OUTGOING",
                self.nat_outgoing.to_string(),
            ),
        ];
        // Any other method names an IPv4 address or range.
        let names_interfaces = |method: &&str| method.contains("interface=");
        if let Some(method) = value_of("IP_AUTODETECTION_METHOD").filter(names_interfaces)
            && value_of("IP6_AUTODETECTION_METHOD").is_none()
        {
            wanted.push(("IP6_AUTODETECTION_METHOD", method.to_owned()));
        }
        wanted.retain(|(name, value)| value_of(name) != Some(value));
        let edit = |(name, value): (&str, String)| {
            let entry = json!({"name": name, "value": value});
            FieldEdit::set(variable_field(name), daemon_set, entry)
        };
        wanted.into_iter().map(edit).collect()
    }
}

fn ipv4_pool(snapshot: &Snapshot) -> Result<Option<Pool<'_>>> {
    let is_for_pods = |pool: &Pool<'_>| pool.gives_out_addresses() && !pool.is_for_load_balancers();
    let mut pools = Pool::all(snapshot)?.into_iter();
    Ok(pools.find(|pool| pool.range.addr().is_ipv4() && is_for_pods(pool)))
}

fn cni_config_edit(config_map: &Value) -> Option<FieldEdit> {
    let field = FieldPath::of("data.cni_network_config");
    let before = field.get(config_map)?.as_str()?;
    let after = with_ipv6_assigned(before).filter(|after| after != before)?;
    Some(FieldEdit::set(field, config_map, after.into()))
}

/// The CNI configuration with `assign_ipv6` on, or `None` if it does not use Calico's IPAM. It is
/// edited as text, because it is a template and not yet valid JSON.
fn with_ipv6_assigned(config: &str) -> Option<String> {
    const IPAM_TYPE: &str = "\"calico-ipam\"";
    const SETTING: &str = "\"assign_ipv6\": \"true\"";
    let change = match config.find("\"assign_ipv6\"") {
        Some(start) => {
            let length = config[start..].find([',', '}'])?;
            let entry = config[start..start + length].trim_end();
            if entry.ends_with("\"true\"") {
                return Some(config.into());
            }
            (start..start + entry.len(), SETTING.to_owned())
        }
        None => {
            let end = config.find(IPAM_TYPE)? + IPAM_TYPE.len();
            (end..end, format!(", {SETTING}"))
        }
    };
    Some(text::splice(config, [change]))
}

pub(super) fn is_turned_off(snapshot: &Snapshot) -> Result<bool> {
    let lacks_setting =
        |(_, config): (_, String)| with_ipv6_assigned(&config).is_some_and(|on| on != config);
    Ok(cni_config(snapshot)?.is_some_and(lacks_setting))
}

fn uses_vxlan(snapshot: &Snapshot) -> Result<bool> {
    Ok(ipv4_pool(snapshot)?.is_some_and(|pool| pool.uses_vxlan()))
}

pub(super) fn interfaces(snapshot: &Snapshot) -> Result<Vec<&'static str>> {
    Ok(Vec::from_iter(
        uses_vxlan(snapshot)?.then_some("vxlan-v6.calico"),
    ))
}

/// The minor version in the tag of calico-node's image, such as 29 for `v3.29.3`.
fn minor_version(snapshot: &Snapshot) -> Result<Option<u32>> {
    let Some(object) = snapshot.get(&daemon_set()) else {
        return Ok(None);
    };
    let value: Value = object.view()?;
    let image = value["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
    let version = image.and_then(|image| image.split_once(":v3."));
    Ok(version.and_then(|(_, rest)| rest.split('.').next()?.parse().ok()))
}

pub(super) fn requirements(snapshot: &Snapshot) -> Result<Ipv6Requirements> {
    let config = cni_config(snapshot)?.and_then(|(_, config)| with_ipv6_assigned(&config));
    let is_old = minor_version(snapshot)?.is_some_and(|minor| minor < FIRST_MINOR_WITH_IPV6_VXLAN);
    let obstacle = if config.is_none() {
        let cause = format!(
            "The {} has no CNI configuration for Calico's IPAM.",
            config_map()
        );
        Some((cause, "Add IPv6 with the tool that installed Calico."))
    } else if is_old && uses_vxlan(snapshot)? {
        let cause =
            format!("Before 3.{FIRST_MINOR_WITH_IPV6_VXLAN}, Calico has no VXLAN over IPv6.");
        Some((cause, "Upgrade Calico first."))
    } else {
        None
    };
    Ok(Ipv6Requirements {
        obstacle,
        ..Ipv6Requirements::default()
    })
}

pub(super) fn check_size(
    snapshot: &Snapshot,
    range: IpNet,
    space: &AddressSpace,
) -> Option<Finding> {
    let nodes = snapshot.all(NODE).count();
    if cidr::subnet_count(range, BLOCK_SIZE) >= nodes as u128 {
        return None;
    }
    let message = format!(
        "{range} does not have a block of /{BLOCK_SIZE} for each of {}.",
        counted(nodes, "node")
    );
    let remedy = space.suggest_room_for(nodes, BLOCK_SIZE);
    Some(Finding::new(Code::RangeTooSmall, message, remedy))
}

pub(super) fn add_pool(
    range: IpNet,
    reverse_move: &RangeMove,
    draft: &mut Draft,
) -> Result<PoolAddition> {
    let pool = Ipv6Pool::of(draft.state(), range)?;
    let mut creation = None;
    if Pool::all(draft.state())?
        .iter()
        .all(|pool| pool.range != range)
    {
        let why =
            "Once the CNI plugin asks for an IPv6 address, no pod can start without this pool.";
        let create = Step::new(CREATE_POOL_STEP, why, Create::new(pool.manifest()));
        creation = Some(draft.add_step(create)?);
    }

    let mut undo_settings = Vec::new();
    let mut edited = Vec::new();
    for (name, id) in Ipv6Pool::objects_to_edit() {
        let Some(object) = draft.state().get(&id) else {
            continue;
        };
        let action = SetFields {
            target: Target::of(object),
            edits: pool.edits_of(&object.read()?),
        };
        if !action.edits.is_empty() {
            let why = "Calico has IPv6 turned off.";
            undo_settings.push(draft.add_edit(Step::new(&format!("patch-{name}"), why, action))?);
            edited.push(id);
        }
    }
    let why =
        "Each calico-node finds its host's IPv6 address, and writes the CNI plugin's settings.";
    let has_new_template = edited.contains(&daemon_set());
    let rollout = roll_out(draft.state(), has_new_template, why)?;
    draft.add_step(rollout.clone())?;
    let edit_ids = triggers_of(&undo_settings);
    undo_settings.push(rollout.for_rollback().triggered_by(&edit_ids));

    let summary = draft.summary();
    summary.changes.push(format!(
        "Calico gets an IPPool for {range}, and IPv6 is turned on in calico-config and calico-node."
    ));
    summary
        .restarts
        .push("calico-node restarts on every node.".into());
    let mut removal = removal_steps(reverse_move);
    if has_new_template {
        removal.extend(remove_tunnels(draft.state())?);
    }
    Ok(PoolAddition {
        creation,
        undo_settings,
        removal,
    })
}

fn remove_tunnels(snapshot: &Snapshot) -> Result<Vec<Step>> {
    let remove = RemoveFromHost {
        paths: Vec::new(),
        interfaces: Vec::from_iter(interfaces(snapshot)?.into_iter().map(String::from)),
    };
    if remove.interfaces.is_empty() {
        return Ok(Vec::new());
    }
    let why = "A calico-node without IPv6 leaves the tunnel that an earlier one has made.";
    let steps = snapshot.all(NODE).map(|node| {
        let command = HostCommand::new(&node.id.name, remove.clone());
        Step::new("remove-tunnel", why, command)
    });
    Ok(steps.collect())
}

fn removal_steps(reverse_move: &RangeMove) -> Vec<Step> {
    let target = Target::created(POOL.named("", POOL_NAME), CREATE_POOL_STEP);
    let effect = Effect::MoveNodeAddresses {
        node: None,
        annotations: Vec::from_iter(
            reverse_move
                .old
                .iter()
                .copied()
                .flat_map(tunnel_annotations),
        ),
        ranges: reverse_move.clone(),
    };
    let why = "The nodes give up their tunnel addresses in a disabled pool.";
    let disable = Step::new(
        "disable-new-pool",
        why,
        set_disabled(target.clone(), None, Some(true)),
    );
    let mut steps = vec![disable.with_effects([effect])];
    steps.extend(
        release_blocks(reverse_move)
            .into_iter()
            .map(Step::for_rollback),
    );
    let why = "The plan created this pool.";
    steps.push(Step::new("delete-new-pool", why, Delete { target }));
    steps
}
