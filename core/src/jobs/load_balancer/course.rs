//! Says why the Service fails, and decides which annotations it gets, in which order.

use std::collections::BTreeSet;

use serde_json::json;

use super::choose::{Ground, ids};
use super::survey::{Survey, commands};
use super::{key, route, steps, vpc};
use crate::aws::{self, FailureKind, Request, Selection, Settings, Subnet, Version};
use crate::error::Result;
use crate::labels::Labels;
use crate::plan::{Code, Course, Draft, Finding, Place, Stage, SubnetRow};
use crate::text::listed;

/// What ends the decision early.
enum Halt {
    Blocker(Box<Finding>),
    Error(crate::Error),
}

impl From<Finding> for Halt {
    fn from(blocker: Finding) -> Self {
        Self::Blocker(blocker.into())
    }
}

impl From<Box<Finding>> for Halt {
    fn from(blocker: Box<Finding>) -> Self {
        Self::Blocker(blocker)
    }
}

impl From<crate::Error> for Halt {
    fn from(error: crate::Error) -> Self {
        Self::Error(error)
    }
}

pub(super) fn decide(survey: &Survey<'_>, draft: &mut Draft) -> Result<Course> {
    let Survey {
        request, intent, ..
    } = survey;
    let (kind, scheme) = (
        if request.is_classic {
            "classic"
        } else {
            "network"
        },
        scheme(request.is_internal),
    );
    let version = survey
        .version
        .map_or("taken to be the latest".into(), |Version(a, b, c)| {
            format!("{a}.{b}.{c}")
        });
    draft.summary().subject = format!(
        "An {scheme} {kind} balancer, served by {} ({version}).",
        request.controller
    );

    let mut course = match subnets(survey, draft) {
        Ok(course) => course,
        Err(Halt::Error(error)) => return Err(error),
        Err(Halt::Blocker(blocker)) => {
            draft.raise([*blocker]);
            return Ok(Course::default());
        }
    };
    if !survey.reports.is_empty() {
        let remedy =
            "That is what was said at the time. The table shows the subnets as aws/ has them.";
        draft.raise([
            Finding::new(Code::FailureReported, survey.reports.told(), remedy)
                .at(survey.reports.places()),
        ]);
    }
    if !course.stages.is_empty()
        && !aws::reads_subnets_annotation(request.controller, survey.version)
    {
        let message = "This version of the controller ignores the subnets annotation.";
        let remedy = "Upgrade it: Kubernetes reads it from 1.19.10 and 1.20.6. Until then, free addresses, or move the role tag to another subnet.";
        draft.raise([Finding::new(Code::Unsupported, message, remedy)]);
    }
    if !intent.security_groups.is_empty() {
        draft.raise(groups(survey));
        if course.stages.is_empty() {
            course.stages.push(Stage {
                annotations: Labels::new(),
                moves: None,
            });
        }
        let last = course.stages.iter_mut().last().into_iter();
        last.for_each(|stage| {
            _ = stage
                .annotations
                .insert(key("security-groups"), intent.security_groups.join(","))
        });
    }
    Ok(course)
}

fn scheme(is_internal: bool) -> &'static str {
    if is_internal {
        "internal"
    } else {
        "internet-facing"
    }
}

fn groups(survey: &Survey<'_>) -> Option<Finding> {
    let (groups, version) = (&survey.intent.security_groups, survey.version);
    let refusal = match survey.is_cloud_provider() {
        true if !survey.request.is_classic
            && version.is_some_and(|own| own <= Version(1, 36, 1)) =>
        {
            "This version of the cloud provider gives a network balancer no security groups."
        }
        true if groups.iter().any(|group| !group.starts_with("sg-")) => {
            "The cloud provider takes security groups by id only, as in sg-0123456789abcdef0."
        }
        false if version.is_some_and(|own| own < Version(2, 6, 0)) => {
            "Before 2.6, this controller gives a network balancer no security groups."
        }
        _ if survey.annotation("security-groups") == Some(&groups.join(",")) => return None,
        _ => {
            let message = format!(
                "The security groups {} replace the one that the controller manages, and it no longer opens the Service's ports or source ranges. They have no part in the choice of subnets.",
                listed(groups)
            );
            let remedy = "Check that they admit your clients, and that the nodes admit them.";
            return Some(Finding::new(Code::GroupsReplaced, message, remedy));
        }
    };
    Some(Finding::new(
        Code::Unsupported,
        refusal,
        "Mend `securityGroups`, or leave it out.",
    ))
}

fn stage(list: String, moves: Option<[Vec<String>; 2]>) -> Stage {
    Stage {
        annotations: [(key("subnets"), list)].into(),
        moves,
    }
}

fn only(list: String) -> Course {
    Course {
        stages: vec![stage(list, None)],
        ..Course::default()
    }
}

/// What the controller makes of the Service or, with `anew`, of one that has no balancer, and this list or none.
fn select(ground: &Ground<'_>, anew: Option<Option<&str>>) -> Result<Selection, Halt> {
    let (survey, mut value) = (ground.survey, ground.survey.value.clone());
    if let Some(list) = anew {
        json_patch::merge(
            &mut value,
            &json!({"status": null, "metadata": {"annotations": {key("subnets"): list}}}),
        );
    }
    let settings = Settings {
        cluster_name: survey.intent.cluster_name.clone(),
        controller_version: survey
            .version
            .map(|Version(a, b, c)| format!("{a}.{b}.{c}")),
        vpc: Some(ground.vpc.id.clone()),
        ..Settings::default()
    };
    aws::select(&value, &survey.inventory, &settings).map_err(|error| match error.code() {
        "aws-input-missing" => survey
            .missing("the VPC's route tables")
            .map_or_else(Halt::from, Halt::from),
        "aws-invalid" => {
            let message = format!("The controller's choice is not known: {error}.");
            Finding::new(
                Code::Unsupported,
                message,
                "Give the intent the right `controllerVersion`.",
            )
            .into()
        }
        "aws-cluster-unclear" => {
            let message = format!("The controller's choice is not known: {error}.");
            Finding::new(
                Code::ClusterUnclear,
                message,
                "Give the intent a `clusterName`.",
            )
            .into()
        }
        _ => error.into(),
    })
}

fn subnets(survey: &Survey<'_>, draft: &mut Draft) -> Result<Course, Halt> {
    let asked = &survey.intent.subnets;
    let is_unseen = survey.service.address().is_some() && survey.balancer().is_none();
    let unseen =
        || survey.missing("the balancer that the Service has, whose subnets only AWS knows");
    if survey.inventory.subnets().next().is_none() {
        if asked.is_empty() || survey.service.address().is_some() {
            return Err(survey.missing("AWS's description of the subnets")?.into());
        }
        let message = "The snapshot has no subnets under aws/, so nothing about those in the list was checked.";
        let finding = Finding::new(
            Code::NotChecked,
            message,
            "Run these in the snapshot folder, and plan again.",
        );
        draft.raise([Finding {
            commands: commands().collect(),
            ..finding
        }]);
        return Ok(only(asked.join(",")));
    }
    if survey
        .balancer()
        .is_some_and(|balancer| balancer.is_internal != survey.request.is_internal)
    {
        let message = format!(
            "The Service asks for an {} balancer, and the one that it has is not. No move can change that.",
            scheme(survey.request.is_internal)
        );
        let remedy = "Make its annotations say what the balancer is or, for a new balancer, recreate the Service.";
        return Err(Finding::new(Code::Unsupported, message, remedy).into());
    }
    let ground = Ground {
        survey,
        vpc: vpc::find(survey)??,
    };
    let now = match select(&ground, None) {
        // A list needs no account of what the controller would choose.
        Err(Halt::Blocker(_)) if !asked.is_empty() => None,
        now => Some(now?),
    };
    let listed_now = survey
        .request
        .listed
        .as_ref()
        .and_then(|typed| ground.resolve(typed).ok());
    let current = survey
        .balancer()
        .map(|balancer| ground.resolve(&balancer.subnets))
        .transpose()?;
    let trouble = now.as_ref().and_then(|now| trouble(&ground, now));
    show(&ground, now.as_ref(), None, draft);

    // One with an address is in subnets that had room when it came.
    let failure = now.as_ref().and_then(|now| now.failure.as_ref());
    let is_excused = is_unseen
        && survey.reports.is_empty()
        && failure.is_some_and(|own| own.kind == FailureKind::NotEnoughIps);
    let works = trouble.is_none() || is_excused;
    let wanted = match &now {
        _ if !asked.is_empty() => ground.resolve(asked)?,
        Some(_) if works => return unchanged(&ground),
        _ if is_unseen => return Err(unseen()?.into()),
        now => {
            let picked = ground.resolve(now.as_ref().map_or(&[], |now| &now.subnets))?;
            let picked = picked
                .into_iter()
                .filter(|own| ground.vpc.zones.contains(&own.zone) && ground.suits(own));
            let kept = current
                .iter()
                .chain(&listed_now)
                .flatten()
                .copied()
                .chain(picked);
            ground.choose(&kept.collect::<Vec<_>>())
        }
    };
    draft.raise(trouble);
    if wanted.is_empty() {
        let message = format!(
            "No subnet will do in a zone that has Nodes. {}",
            ground.refusals(None)
        );
        let remedy =
            "Make room or a new subnet, or check that the Service has the scheme that you mean.";
        return Err(Finding::new(Code::NoUsableSubnet, message.trim(), remedy).into());
    }
    let is_listed = listed_now.is_some_and(|listed| match survey.fixed_addresses().next() {
        Some(_) => ids(&listed) == ids(&wanted),
        None => listed.len() == wanted.len() && set(&listed) == set(&wanted),
    });
    let list = survey
        .annotation("subnets")
        .filter(|_| is_listed)
        .map_or_else(|| ids(&wanted).join(","), str::to_owned);
    match is_unseen {
        true if is_listed && works => return Ok(only(list)),
        true => return Err(unseen()?.into()),
        false => draft.raise(ground.check(&wanted)),
    }
    if draft.is_blocked() {
        return Ok(Course::default());
    }
    show(&ground, now.as_ref(), Some(&wanted), draft);
    let course = match &current {
        Some(current) if set(current) != set(&wanted) => {
            relocate(&ground, current, (&wanted, list.clone()), draft)?
        }
        _ => only(list.clone()),
    };
    if let Some(failure) = ((current.is_none() || course.recreates)
        && aws::reads_subnets_annotation(survey.request.controller, survey.version))
    .then(|| select(&ground, Some(Some(&list))))
    .transpose()?
    .and_then(|anew| anew.failure)
    {
        let message = format!(
            "A new balancer in {} would fail too: {}",
            listed(ids(&wanted)),
            failure.message
        );
        return Err(Finding::new(
            Code::SubnetUnusable,
            message,
            "Mend that, or list other subnets.",
        )
        .into());
    }
    Ok(course)
}

fn set<'s>(subnets: &[&'s Subnet]) -> BTreeSet<&'s str> {
    subnets.iter().map(|subnet| subnet.id.as_str()).collect()
}

/// For a Service that works. If it does so only by an annotation that its chart's values lack, that is written there.
fn unchanged(ground: &Ground<'_>) -> Result<Course, Halt> {
    let survey = ground.survey;
    let Some(list) = survey.annotation("subnets") else {
        return Ok(Course::default());
    };
    let (course, anew) = (only(list.to_owned()), select(ground, Some(None)).ok());
    let (custody, _) = steps::custody(
        survey.snapshot,
        survey.object,
        &course.stages[0].annotations,
        survey.intent,
    )?;
    let is_fleeting =
        !custody.steps.is_empty() && anew.is_some_and(|anew| trouble(ground, &anew).is_some());
    Ok(if is_fleeting {
        course
    } else {
        Course::default()
    })
}

/// Why the Service does not work as it is.
fn trouble(ground: &Ground<'_>, now: &Selection) -> Option<Finding> {
    let (mut causes, mut shortfalls) = (Vec::new(), Vec::new());
    for row in now.table.iter().filter(|row| row.chosen) {
        let Some(flaw) = ground
            .survey
            .inventory
            .subnet(&row.subnet)
            .and_then(|own| ground.flaw(own))
        else {
            continue;
        };
        causes.push(format!(
            "In {} the controller takes {} ({}), but that {flaw}.",
            row.zone, row.subnet, row.reason
        ));
        shortfalls.extend((row.lacks > 0).then(|| format!("{} in {}", row.lacks, row.subnet)));
    }
    causes.extend(
        now.failure
            .as_ref()
            .map(|failure| format!("It fails with: {}", failure.message)),
    );
    let remedy = match &shortfalls[..] {
        [] => "Name subnets that will do, as a plan does.".to_owned(),
        _ => format!(
            "Name other subnets, as a plan does, or free addresses: {}.",
            listed(shortfalls)
        ),
    };
    let finding = Finding::new(Code::BalancerFails, causes.join(" "), remedy);
    (!causes.is_empty()).then(|| finding.at([Place::object(&ground.survey.object.id)]))
}

fn show(
    ground: &Ground<'_>,
    now: Option<&Selection>,
    wanted: Option<&[&Subnet]>,
    draft: &mut Draft,
) {
    let rows = ground.subnets().map(|subnet| {
        let row = now.and_then(|now| now.table.iter().find(|row| row.subnet == subnet.id));
        let verdict = row.map(|row| {
            format!(
                "{}: {}",
                if row.chosen { "chosen" } else { "no" },
                row.reason
            )
        });
        SubnetRow {
            subnet: subnet.id.clone(),
            zone: subnet.zone.clone(),
            free: subnet.free,
            before: verdict.unwrap_or_else(|| "not known".into()),
            after: wanted.map(|wanted| set(wanted).contains(&*subnet.id)),
        }
    });
    let mut rows: Vec<SubnetRow> = rows.collect();
    rows.sort_by(|a, b| a.zone.cmp(&b.zone));
    draft.summary().subnets = rows;
}

/// Moves a balancer that exists.
fn relocate(
    ground: &Ground<'_>,
    current: &[&Subnet],
    (wanted, list): (&[&Subnet], String),
    draft: &mut Draft,
) -> Result<Course, Halt> {
    let survey = ground.survey;
    let is_classic = survey.request.is_classic;
    // A network balancer is for a time in the spare zone alone, so that must have targets.
    let zones = ground.vpc.zones.iter().chain(
        ground
            .subnets()
            .filter(|_| is_classic)
            .map(|subnet| &subnet.zone),
    );
    let mut spares =
        zones.filter(|zone| current.iter().chain(wanted).all(|own| own.zone != **zone));
    let sets = route::between(
        current,
        wanted,
        is_classic,
        spares.find_map(|zone| ground.best(zone)),
    );
    let mut sets = match sets {
        _ if survey.is_cloud_provider() && !is_classic => {
            return Ok(recreate(
                survey,
                list,
                "The cloud provider never changes a network balancer's subnets",
                draft,
            ));
        }
        Some(sets) if sets.is_empty() || survey.fixed_addresses().next().is_none() => sets,
        Some(_) => {
            return Ok(recreate(
                survey,
                list,
                "Its fixed addresses allow no move in steps",
                draft,
            ));
        }
        None => {
            return Ok(recreate(
                survey,
                list,
                "It must keep one subnet, and no other zone has one to lend",
                draft,
            ));
        }
    };
    let is_chosen = survey.intent.subnets.is_empty();
    if is_chosen && !sets.is_empty() {
        let message = "The balancer must move in several steps. Halfway it would work, and so look finished to a plan that has no list.";
        let finding = Finding::new(
            Code::ListNeeded,
            message,
            "Add this choice to the intent, and plan again.",
        );
        return Err(Finding {
            snippet: Some(format!("subnets: [{}]\n", ids(wanted).join(", "))),
            ..finding
        }
        .into());
    }
    // The rollback must come back through these: without a list, a controller stays where it is, or chooses anew.
    let listed_now = survey
        .request
        .listed
        .as_ref()
        .and_then(|typed| ground.resolve(typed).ok());
    let is_pinned = listed_now.is_some_and(|listed| set(&listed) == set(current));
    if !is_chosen && !is_pinned && survey.fixed_addresses().next().is_none() {
        sets.insert(0, current.to_vec());
    }
    sets.push(wanted.to_vec());

    let left: BTreeSet<&str> = sets
        .iter()
        .flat_map(|own| set(own))
        .chain(set(current))
        .collect();
    let left: Vec<&str> = left.difference(&set(wanted)).copied().collect();
    if !left.is_empty() {
        let message = format!(
            "The balancer keeps its DNS name, but leaves {}. Connections through there are cut.",
            listed(left)
        );
        let remedy = "Choose a quiet time. AWS refuses while a VPC endpoint uses such a subnet, and a rollback needs 8 free addresses there.";
        draft.raise([Finding::new(Code::ConnectionsCut, message, remedy)]);
    }
    let is_named = is_pinned || set(&sets[0]) == set(current);
    let (mut from, mut stages) = (if is_named { ids(current) } else { Vec::new() }, Vec::new());
    for (index, own) in sets.iter().enumerate() {
        let (to, is_last) = (ids(own), index + 1 == sets.len());
        let text = if is_last { list.clone() } else { to.join(",") };
        stages.push(stage(
            text,
            Some([std::mem::replace(&mut from, to.clone()), to]),
        ));
    }
    Ok(Course {
        stages,
        ..Course::default()
    })
}

fn recreate(survey: &Survey<'_>, list: String, why: &str, draft: &mut Draft) -> Course {
    let hindrance = match () {
        () if survey.annotation("attributes").is_some_and(|all| {
            all.replace(' ', "")
                .contains("deletion_protection.enabled=true")
        }) =>
        {
            Some((
                "this one is protected from deletion",
                format!("Turn that off in {} first.", key("attributes")),
            ))
        }
        () if Request::of(&survey.value, None).is_internal != survey.request.is_internal => Some((
            "it would have the other scheme",
            format!("Set {} first.", key("scheme")),
        )),
        () => None,
    };
    draft.raise(hindrance.map(|(what, remedy)| {
        Finding::new(
            Code::Unsupported,
            format!("{why}, so a new one is needed, but {what}."),
            remedy,
        )
    }));
    let mut message = format!(
        "{why}, so the Service is deleted and made again. The DNS name {} is lost for good, and nothing is served until clients have the new one.",
        survey.service.address().unwrap_or_default()
    );
    if survey.is_cloud_provider() && survey.newer_controller.is_some() {
        message += " The AWS Load Balancer Controller may then claim the Service, and its balancers are internal by default.";
    }
    let remedy = "Shorten the lifetime of the DNS records that point there, and change them afterwards. Or add a second Service first.";
    draft.raise([Finding::new(Code::BalancerRecreated, message, remedy)
        .at([Place::object(&survey.object.id)])]);
    Course {
        recreates: true,
        ..only(list)
    }
}
