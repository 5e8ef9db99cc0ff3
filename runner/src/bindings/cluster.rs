//! The functions of the Python and Node packages that use a live cluster or local files.

use std::path::PathBuf;
use std::time::Duration;

use kuberefit::__runner::without_file_and_line;
use kuberefit::{Plan, Snapshot, Targets};
use serde::Deserialize;
use serde_json::Value;

use super::failure::{Failure, Outcome};
use super::json::{intent_from_json, invalid_argument, parse_arguments, to_json_with_display_text};
use super::planning::rewrite_mode;
use crate::{Cluster, Error, Options, Stop};

/// Where a cluster's targets come from. The bindings keep this, and load them for each call.
#[derive(Clone)]
pub enum TargetsSource {
    File(PathBuf),
    Json(String),
}

/// Reads the targets and their kubeconfig. It contacts no server.
pub async fn load_cluster(source: TargetsSource, stop: &Stop) -> Outcome<Cluster> {
    match source {
        TargetsSource::File(path) => unless_stopped(stop, Cluster::load(path)).await,
        TargetsSource::Json(json) => {
            let targets: Targets = json.parse().map_err(without_file_and_line)?;
            unless_stopped(stop, Cluster::new(targets)).await
        }
    }
}

/// Captures what is needed to inspect the cluster.
pub async fn capture_for_inspection(source: TargetsSource, stop: Stop) -> Outcome<Snapshot> {
    let cluster = load_cluster(source, &stop).await?;
    unless_stopped(&stop, cluster.capture_for_inspection()).await
}

/// Captures a snapshot, and also writes it to `folder` if one is given.
pub async fn capture(
    source: TargetsSource,
    intent_json: String,
    folder: Option<PathBuf>,
    stop: Stop,
) -> Outcome<Snapshot> {
    let intent = intent_from_json(&intent_json)?;
    let cluster = load_cluster(source, &stop).await?;
    match folder {
        Some(folder) => unless_stopped(&stop, cluster.capture_into(&intent, folder)).await,
        None => unless_stopped(&stop, cluster.capture(&intent)).await,
    }
}

/// Abandons `work` as soon as a stop is requested. The work must not change the cluster, because
/// the error says that nothing was changed.
async fn unless_stopped<T>(
    stop: &Stop,
    work: impl Future<Output = Result<T, Error>>,
) -> Outcome<T> {
    match stop.unless_requested(work).await {
        Some(result) => Ok(result?),
        None => Err(Failure::new(
            "stopped",
            "stopped before anything was changed",
        )),
    }
}

/// What [`run`] is to do with the plan, and with which options.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct RunRequest {
    /// `check`, `apply`, `rollback` or `previewRollback`.
    verb: String,
    /// The number or the title of the last phase to run.
    until: Option<Value>,
    skip: Option<Vec<String>>,
    accept: Option<Vec<String>>,
    timeout_seconds: Option<f64>,
}

impl RunRequest {
    fn options(&self) -> Outcome<Options> {
        let mut options = Options::new();
        if let Some(seconds) = self.timeout_seconds {
            let timeout = Duration::try_from_secs_f64(seconds).map_err(|_| {
                Failure::new(
                    "option-invalid",
                    "the timeout must be a number of seconds, and cannot be negative",
                )
            })?;
            options = options.timeout(timeout);
        }
        match &self.until {
            // `until` calls `to_string`, which would keep the quotes of a JSON string.
            Some(Value::String(title)) => options = options.until(title),
            Some(number) => options = options.until(number),
            None => {}
        }
        for step in self.skip.as_deref().unwrap_or_default() {
            options = options.skip(step);
        }
        for code in self.accept.as_deref().unwrap_or_default() {
            options = options.accept(code);
        }
        Ok(options)
    }
}

/// Checks, applies or rolls back a plan. Returns JSON: the status, the preview of a rollback, or
/// `null` after a check.
///
/// `listener` is called with the JSON of each event.
pub async fn run(
    source: TargetsSource,
    plan: Plan,
    journal: PathBuf,
    request_json: String,
    stop: Stop,
    mut listener: impl FnMut(String) + Send + 'static,
) -> Outcome<String> {
    let request: RunRequest = parse_arguments(&request_json)?;
    let options = request
        .options()?
        .stop_with(&stop)
        .on_event(move |event| listener(to_json_with_display_text(event)));
    let cluster = load_cluster(source, &stop).await?;
    let status = match request.verb.as_str() {
        "check" => {
            cluster.check(&plan, options).await?;
            return Ok("null".into());
        }
        "previewRollback" => {
            let preview = cluster.preview_rollback(&plan, journal, options).await?;
            return Ok(preview.to_json());
        }
        "apply" => cluster.apply(&plan, journal, options).await?,
        "rollback" => cluster.rollback(&plan, journal, options).await?,
        verb => unreachable!("a cluster cannot {verb}"),
    };
    Ok(to_json_with_display_text(&status))
}

/// Returns the status of a plan's journal as JSON.
pub async fn status(plan: &Plan, journal: PathBuf) -> Outcome<String> {
    let status = crate::status(plan, journal).await?;
    Ok(to_json_with_display_text(&status))
}

/// Returns, as JSON, the files of a folder that a rewrite would change. It changes none of them.
pub async fn rewrite_folder(plan: &Plan, folder: PathBuf, is_beside: bool) -> Outcome<String> {
    let files = crate::rewrite_folder(plan, folder, rewrite_mode(is_beside)).await?;
    // This fails only for a path that is not Unicode.
    serde_json::to_string(&files).map_err(invalid_argument)
}
