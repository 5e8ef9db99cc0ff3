//! Kommander (DKP, NKP), which keeps a HelmRelease for each AppDeployment, and reverts edits to it.
//!
//! What lasts is the ConfigMap of overrides that the AppDeployment names. It can name only one, so naming
//! another would drop the values that are there.

use serde_json::{Value, json};

use super::flux::VALUES_KEY;
use super::source::{Form, Source};
use super::values::{Layer, Release};
use super::{Case, Custody};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::plan::{Action, Code, Condition, FieldEdits, Finding, Place, Step, Target};
use crate::snapshot::views::CONFIG_MAP;
use crate::snapshot::{Kind, Need, Object};

const APP: Kind = Kind::new("apps.kommander.d2iq.io/v1alpha3", "AppDeployment");
/// The workspace of the management cluster, which has no other.
const OWN_WORKSPACE: &str = "kommander";

pub(super) fn manages(release: &Value) -> bool {
    release["metadata"]["labels"]["kommander.d2iq.io/managed-by-kind"] == APP.name
}

pub(super) fn write(
    case: &mut Case<'_>,
    object: &Object,
    mut release: Release,
) -> Result<Result<Custody, Source>> {
    let namespace = &object.id.namespace;
    let Some(app) = case.find(APP, namespace, &object.id.name) else {
        return Ok(Err(Source {
            name: format!("Kommander's AppDeployment {}", object.id.full_name()),
            when: "at a later upgrade: the snapshot lacks it, or the management cluster has it"
                .into(),
            place: "in the ConfigMap of overrides that it names".into(),
            form: Form::of_chart(case),
        }));
    };
    let value: Value = app.read()?;
    let named = value["spec"]["configOverrides"]["name"]
        .as_str()
        .filter(|name| !name.is_empty());
    let overrides = CONFIG_MAP.named(
        namespace,
        &named.map_or_else(|| format!("{}-overrides", app.id.name), Into::into),
    );
    if !case.ask(CONFIG_MAP) || (named.is_some() && case.snapshot.get(&overrides).is_none()) {
        let message = format!("There is no plan without {overrides}, whose values must be kept.");
        let missing = Finding::new(
            Code::InputMissing,
            message,
            "Run this in the snapshot folder, and plan again.",
        );
        return Ok(Ok(Custody {
            findings: vec![missing.with_commands_for([&Need::objects(CONFIG_MAP)])],
            ..Custody::default()
        }));
    }

    let per_cluster = value["spec"]["clusterConfigOverrides"].as_array();
    let is_per_cluster = |name: &str| {
        per_cluster.is_some_and(|all| all.iter().any(|each| each["configMapName"] == name))
    };
    for layer in &mut release.layers {
        if let Layer::Open(slot) = layer {
            slot.is_ours =
                slot.id == overrides || (slot.id.is(CONFIG_MAP) && is_per_cluster(&slot.id.name));
        }
    }
    let is_listed = release
        .layers
        .iter()
        .filter_map(Layer::slot)
        .any(|slot| slot.id == overrides);
    if !is_listed {
        let is_higher = |layer: &Layer| {
            layer
                .slot()
                .is_some_and(|slot| slot.is_ours || slot.id == object.id)
        };
        let at = release
            .layers
            .iter()
            .position(is_higher)
            .unwrap_or_default();
        release.layers.insert(
            at,
            Layer::at(
                case,
                overrides.clone(),
                FieldPath::of("data").key(VALUES_KEY),
                true,
                true,
            )?,
        );
    }
    release.name = format!("Kommander's {}", app.id);
    let (mut custody, written) = match release.write(case)? {
        Ok(outcome) => outcome,
        Err(source) => return Ok(Err(source)),
    };
    if written
        .as_ref()
        .map_or(case.snapshot.get(&overrides).is_none(), |id| {
            *id != overrides
        })
    {
        return Ok(Ok(custody));
    }

    if named.is_none() {
        let mut naming = value.clone();
        FieldPath::of("spec.configOverrides.name")
            .force(&mut naming, overrides.name.as_str().into());
        let action = Action::SetFields {
            target: Target::of(app),
            edits: FieldEdits::between(&value, &naming),
        };
        custody.push(Step::new(
            "name-overrides",
            "Kommander gives the release only the overrides that are named here.",
            action,
        ));
    }
    if !is_listed {
        let before: Value = object.read()?;
        let (mut after, list) = (before.clone(), FieldPath::of("spec.valuesFrom"));
        let entries = list
            .get(&before)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .cloned();
        list.force(
            &mut after,
            entries
                .chain([json!({"kind": "ConfigMap", "name": overrides.name})])
                .collect(),
        );
        let listed = Condition::Changed {
            object: object.id.clone(),
            edits: FieldEdits::between(&before, &after),
        };
        custody.steps.push(Step::new(
            "await-release",
            "Until the release lists the overrides, they do nothing.",
            Action::wait(listed, 10).with_advice("Look at the log of Kommander's controller. The last resort is to delete the HelmRelease, so that it is made anew. That uninstalls the application, and a load balancer's DNS name is lost for good"),
        ));
    }
    custody.renders = !custody.steps.is_empty();
    let message =
        "These overrides are the workspace's, and reach the application on each of its clusters.";
    let remedy = "If the change is for one cluster, list a ConfigMap for it under clusterConfigOverrides, and plan again.";
    let is_shared = custody.renders && namespace != OWN_WORKSPACE;
    custody.findings.extend(is_shared.then(|| {
        Finding::new(Code::SharedOverrides, message, remedy).at([Place::object(&overrides)])
    }));
    Ok(Ok(custody))
}
