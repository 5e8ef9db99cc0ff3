//! The subcommands that only read a cluster: `inspect`, `capture`, `plan` and `show`.

use std::path::Path;

use kuberefit::{Plan, Stage};

use crate::arguments::{Capture, Inspect, MakePlan, Show};
use crate::output::{self, tell};
use crate::{Exit, Outcome, files};

pub(crate) async fn inspect(arguments: Inspect) -> Outcome {
    let snapshot = match &arguments.snapshot {
        Some(folder) => files::read_snapshot(folder).await?,
        None => {
            arguments
                .connection
                .open()
                .await?
                .capture_for_inspection()
                .await?
        }
    };
    output::warn_of_gaps(&snapshot);
    let Some(prefix_length) = arguments.free else {
        return output::print_data(&kuberefit::inspect(&snapshot)?, arguments.json);
    };
    let range = kuberefit::free_range(&snapshot, prefix_length, &arguments.avoid)?;
    if arguments.json {
        return output::print(&format!("{}\n", serde_json::json!({"free": range})));
    }
    output::print(&format!("{range}\n"))
}

pub(crate) async fn capture(arguments: Capture) -> Outcome {
    let intent = files::read_intent(&arguments.intent)?;
    let cluster = arguments.connection.open().await?;
    let snapshot = cluster.capture_into(&intent, &arguments.dir).await?;
    output::warn_of_gaps(&snapshot);
    output::print(&format!("Captured into {}\n", arguments.dir.display()))
}

pub(crate) async fn plan(program: &str, arguments: MakePlan) -> Outcome {
    let intent = files::read_intent(&arguments.intent)?;
    let snapshot = match &arguments.snapshot {
        Some(folder) => files::read_snapshot(folder).await?,
        None => {
            let cluster = arguments.connection.open().await?;
            let captured = cluster.capture(&intent).await?;
            output::warn_of_gaps(&captured);
            captured
        }
    };
    let plan = kuberefit::plan(&snapshot, &intent)?;
    if let Some(path) = &arguments.out {
        refuse_to_overwrite(path, &plan).await?;
        files::replace(path, &plan.to_json())?;
        arguments.connection.save_beside(path)?;
    }
    let exit = output::print_plan(&plan, &arguments.form)?;
    if let Some(path) = &arguments.out
        && plan.can_apply()
        && !plan.is_empty()
    {
        tell(format_args!(
            "\nOnce you have reviewed the plan, run: {program} apply {}",
            path.display()
        ));
    }
    if arguments.check && !plan.phases().is_empty() {
        return Ok(Exit::ChangesNeeded);
    }
    Ok(exit)
}

/// A run cannot be resumed or rolled back without its plan, so a plan that has begun is never replaced.
/// Nor is a file that is no plan, such as the intent.
async fn refuse_to_overwrite(path: &Path, new_plan: &Plan) -> Outcome<()> {
    if !path
        .metadata()
        .is_ok_and(|file| file.is_file() && file.len() > 0)
    {
        return Ok(());
    }
    let Ok(old_plan) = files::read_plan(path) else {
        return Err(format!("{path:?} exists and is not a plan; choose another --out").into());
    };
    let journal = files::journal_beside(path);
    if !journal.exists() {
        return Ok(());
    }
    let stage = kuberefit_runner::status(&old_plan, journal).await?.stage;
    let is_same_run = old_plan == *new_plan && stage == Stage::Applying;
    if stage != Stage::NotStarted && !is_same_run {
        return Err(format!(
            "the plan in {path:?} has been run, and its journal needs it; choose another --out"
        )
        .into());
    }
    Ok(())
}

pub(crate) fn show(arguments: &Show) -> Outcome {
    output::print_plan(&files::read_plan(&arguments.plan)?, &arguments.form)
}
