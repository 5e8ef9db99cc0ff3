//! The subcommands that carry out a stored plan: `apply`, `rollback` and `status`.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use kuberefit::{Plan, Stage};
use kuberefit_runner::{Cluster, ErrorKind, Options};

use crate::arguments::{Apply, PlanForm, Rollback, RunFiles, RunFlags, Status};
use crate::output::{self, tell};
use crate::{Exit, Outcome, files, interrupt, progress};

pub(crate) async fn status(arguments: Status) -> Outcome {
    let plan = files::read_plan(&arguments.files.plan)?;
    let status = kuberefit_runner::status(&plan, arguments.files.journal()).await?;
    output::print_data(&status, arguments.json)
}

pub(crate) async fn apply(command_line: &str, arguments: Apply) -> Outcome {
    let Apply {
        files,
        check,
        until,
        flags,
    } = arguments;
    let plan = files::read_plan(&files.plan)?;
    if let Err(error) = plan.check_can_apply() {
        output::report_error(&error);
        return Ok(if plan.is_blocked() {
            Exit::Blocked
        } else {
            Exit::Error
        });
    }
    if !check {
        refuse_if_nobody_can_answer(&flags)?;
    }
    let cluster = connect(&files, &flags).await?;
    let options = || match &until {
        Some(phase) => options_for_run(&plan, &flags).until(phase),
        None => options_for_run(&plan, &flags),
    };
    if check {
        cluster.check(&plan, options()).await?;
        return output::print(if flags.json {
            ""
        } else {
            "The plan can be applied.\n"
        });
    }

    tell(plan.to_short_text());
    let earlier = kuberefit_runner::status(&plan, files.journal()).await.ok();
    let question = match earlier.filter(|status| status.stage != Stage::NotStarted) {
        Some(status) => {
            tell(status);
            "Resume this plan"
        }
        None => {
            tell(format_args!(
                "On a small, healthy cluster it takes {}.",
                progress::in_minutes(plan.estimated_duration())
            ));
            "Apply this plan"
        }
    };
    confirm(question, &cluster, &flags)?;
    let outcome = cluster.apply(&plan, files.journal(), options()).await;
    report_end(outcome, &flags, command_line)
}

pub(crate) async fn rollback(command_line: &str, arguments: Rollback) -> Outcome {
    let Rollback {
        files,
        check,
        accept,
        flags,
    } = arguments;
    let plan = files::read_plan(&files.plan)?;
    let status = kuberefit_runner::status(&plan, files.journal()).await?;
    if !check {
        refuse_if_nobody_can_answer(&flags)?;
    }
    let cluster = connect(&files, &flags).await?;
    let accepting = |options: Options| accept.iter().fold(options, Options::accept);
    let quiet_options = accepting(flags.skip.iter().fold(Options::new(), Options::skip));
    let preview = cluster.preview_rollback(&plan, files.journal(), quiet_options);
    if check {
        let form = PlanForm {
            markdown: false,
            summary: false,
            json: flags.json,
        };
        return output::print_plan(&preview.await?, &form);
    }

    // The run decides by itself whether a rollback that has begun, or that skips the check, may go on.
    let is_checked = status.stage != Stage::RollingBack
        && !flags.skip.iter().any(|step| step == "check-rollback");
    if is_checked {
        match preview.await {
            Ok(preview) => {
                tell(preview.to_short_text());
                if preview.is_blocked() {
                    return Ok(Exit::Blocked);
                }
            }
            // A rollback may be what brings the API server back.
            Err(error) if error.kind() == ErrorKind::Temporary => {
                tell(format_args!("warning: there is no preview: {error}"))
            }
            Err(error) => return Err(error.into()),
        }
    }
    tell(status);
    confirm("Roll this plan back", &cluster, &flags)?;
    let options = accepting(options_for_run(&plan, &flags));
    let outcome = cluster.rollback(&plan, files.journal(), options).await;
    report_end(outcome, &flags, command_line)
}

async fn connect(files: &RunFiles, flags: &RunFlags) -> Outcome<Cluster> {
    flags
        .connection
        .clone()
        .or_saved_beside(&files.plan)?
        .open()
        .await
}

/// The options of a run that shows its progress, and that Ctrl-C stops.
fn options_for_run(plan: &Plan, flags: &RunFlags) -> Options {
    let mut options = flags.skip.iter().fold(Options::new(), Options::skip);
    if let Some(seconds) = flags.timeout {
        options = options.timeout(Duration::from_secs(seconds));
    }
    options
        .stop_with(&interrupt::stop_for_run())
        .on_event(progress::listener(plan, flags.json))
}

fn refuse_if_nobody_can_answer(flags: &RunFlags) -> Outcome<()> {
    if flags.yes || (io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Ok(());
    }
    Err(
        "there is no terminal on which to ask for confirmation; pass --yes to go ahead without it"
            .into(),
    )
}

fn confirm(question: &str, cluster: &Cluster, flags: &RunFlags) -> Outcome<()> {
    let name = cluster.name().escape_debug();
    if flags.yes {
        tell(format_args!("The cluster is {name}."));
        return Ok(());
    }
    write!(io::stderr(), "{question} on the cluster {name}? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        return Ok(());
    }
    Err("you did not answer yes, so nothing was changed".into())
}

fn report_end(
    outcome: Result<kuberefit::Status, kuberefit_runner::Error>,
    flags: &RunFlags,
    resume_command: &str,
) -> Outcome {
    match outcome {
        Ok(status) if flags.json => {
            output::print(&format!("{}\n", serde_json::to_string(&status)?))
        }
        Ok(status) => output::print(&status.to_string()),
        Err(error) if error.kind() == ErrorKind::Stopped => {
            tell(format_args!("Stopped. To resume, run: {resume_command}"));
            Ok(Exit::Error)
        }
        Err(error) => Err(error.into()),
    }
}
