//! What the Python and Node bindings share, so that neither decides anything. Data crosses as JSON.
//!
//! It is no part of the API, and may change in any release.

mod transforms;

use std::any::Any;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use kuberefit::__runner::unplaced;
use kuberefit::manifest::{self, Patch};
use kuberefit::{Intent, Plan, Snapshot, Targets};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
pub use transforms::transform;

use crate::{Cluster, Error, Options, Stop};

#[derive(Debug, Serialize)]
pub struct Failure {
    pub code: &'static str,
    pub message: String,
    pub file: Option<String>,
    pub line: Option<usize>,
}

pub type Outcome<T> = Result<T, Failure>;

impl Failure {
    fn new(code: &'static str, message: impl Display) -> Self {
        Self {
            code,
            message: message.to_string(),
            file: None,
            line: None,
        }
    }

    /// Whether the fault lies in the state of the cluster, and not in what the caller gave.
    pub fn is_about_cluster(&self) -> bool {
        let codes = "api-refused busy conflict forbidden lease-lost no-way-back node-failed not-root plan-stale reverted \
                     stopped timeout unreachable wrong-cluster wrong-host";
        codes.split(' ').any(|code| code == self.code)
    }

    fn of_panic(payload: Box<dyn Any + Send>) -> Self {
        let said = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied());
        Self::new(
            "internal",
            format!("kuberefit has a bug: {}", said.unwrap_or("it panicked")),
        )
    }
}

impl From<kuberefit::Error> for Failure {
    fn from(error: kuberefit::Error) -> Self {
        Self {
            file: error.file().map(str::to_owned),
            line: error.line(),
            ..Self::new(error.code(), error)
        }
    }
}

impl From<kuberefit::cidr::CidrError> for Failure {
    fn from(error: kuberefit::cidr::CidrError) -> Self {
        Self::new(error.code(), error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            file: error.file().map(str::to_owned),
            line: error.line(),
            ..Self::new(error.code(), error)
        }
    }
}

/// Makes a panic a failure like any other. What it interrupted is dropped, as by a kill.
pub fn guard<T, E: Into<Failure>>(work: impl FnOnce() -> Result<T, E>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(Failure::of_panic)?
        .map_err(Into::into)
}

/// Like [`guard`].
pub async fn guard_async<T, E: Into<Failure>>(
    work: impl Future<Output = Result<T, E>>,
) -> Outcome<T> {
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .map_err(Failure::of_panic)?
        .map_err(Into::into)
}

fn arguments<T: DeserializeOwned>(json: &str) -> Outcome<T> {
    let wrong = |error: serde_json::Error| Failure::new("argument-invalid", error);
    // By way of a value, so that the message has no position in text that the caller never saw.
    serde_json::from_value(serde_json::from_str(json).map_err(wrong)?).map_err(wrong)
}

fn intent(json: &str) -> Outcome<Intent> {
    Ok(kuberefit::__runner::intent(&arguments::<Value>(json)?)?)
}

/// A value's fields, and what `Display` says of it as `text`.
fn told(value: &(impl Serialize + Display)) -> String {
    let mut fields = json!(value);
    fields["text"] = value.to_string().trim_end().into();
    fields.to_string()
}

pub fn parse_intent(bytes: &[u8]) -> Outcome<String> {
    Ok(json!(Intent::from_slice(bytes)?).to_string())
}

pub fn plan(snapshot: &Snapshot, intent_json: &str) -> Outcome<Plan> {
    Ok(kuberefit::plan(snapshot, &intent(intent_json)?)?)
}

pub fn insert(snapshot: &mut Snapshot, json: &str) -> Outcome<()> {
    let object: &RawValue =
        serde_json::from_str(json).map_err(|error| Failure::new("object-invalid", error))?;
    Ok(snapshot.insert(&object)?)
}

/// One of a snapshot's properties.
pub fn snapshot_part(snapshot: &Snapshot, name: &str) -> Outcome<String> {
    let part = match name {
        "capturedAt" => json!(snapshot.captured_at()),
        "gaps" => snapshot.gaps().collect(),
        "outline" => format!("{snapshot:?}").into(),
        _ => unreachable!("a snapshot has no {name}"),
    };
    Ok(part.to_string())
}

/// One of a plan's properties or renderings.
pub fn plan_part(plan: &Plan, name: &str) -> Outcome<String> {
    let part = match name {
        "intent" => json!(plan.intent()),
        "findings" => json!(plan.findings()),
        "openRisks" => json!(plan.open_risks().collect::<Vec<_>>()),
        "phases" => json!(plan.phases()),
        "isEmpty" => plan.is_empty().into(),
        "isBlocked" => plan.is_blocked().into(),
        "text" => plan.to_string().into(),
        "markdown" => plan.to_markdown().into(),
        "json" => plan.to_json().into(),
        "outline" => kuberefit::__runner::outline(plan).into(),
        _ => unreachable!("a plan has no {name}"),
    };
    Ok(part.to_string())
}

/// The text stays out of the JSON, which would cost a large one more than the patch does.
pub fn patch(text: &str, request: &str) -> Outcome<String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        patch: Value,
        r#type: Option<String>,
        kind: Option<String>,
        name: Option<String>,
        namespace: Option<String>,
    }
    let Request {
        patch,
        r#type,
        kind,
        name,
        namespace,
    } = arguments(request)?;
    let r#type = r#type
        .map(|name| name.parse())
        .transpose()?
        .unwrap_or_default();
    let patch = match patch {
        Value::String(typed) => Patch::from_slice(r#type, typed.as_bytes())?,
        data => Patch::new(r#type, &data)?,
    };
    let patch = kind.into_iter().fold(patch, Patch::kind);
    let patch = name.into_iter().fold(patch, Patch::name);
    Ok(manifest::patch(
        text,
        &namespace.into_iter().fold(patch, Patch::namespace),
    )?)
}

/// The path of a targets file, or else the targets themselves. Each call connects anew.
pub type Source = (Option<PathBuf>, String);

async fn unless_stopped<T>(
    stop: &Stop,
    work: impl Future<Output = Result<T, Error>>,
) -> Outcome<T> {
    let stopped = async {
        while !stop.is_requested() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        biased;
        () = stopped => Err(Failure::new("stopped", "stopped before anything was changed")),
        outcome = work => Ok(outcome?),
    }
}

pub async fn connect((path, targets): Source, stop: &Stop) -> Outcome<Cluster> {
    match path {
        Some(path) => unless_stopped(stop, Cluster::load(path)).await,
        None => {
            unless_stopped(
                stop,
                Cluster::new(targets.parse::<Targets>().map_err(unplaced)?),
            )
            .await
        }
    }
}

pub async fn capture(
    source: Source,
    intent_json: String,
    folder: Option<PathBuf>,
    stop: Stop,
) -> Outcome<Snapshot> {
    let (intent, cluster) = (intent(&intent_json)?, connect(source, &stop).await?);
    match folder {
        Some(folder) => unless_stopped(&stop, cluster.capture_into(&intent, folder)).await,
        None => unless_stopped(&stop, cluster.capture(&intent)).await,
    }
}

/// Checks, applies or rolls back. Gives the status, or for a check `null`.
pub async fn run(
    source: Source,
    plan: Plan,
    journal: PathBuf,
    request: String,
    stop: Stop,
    mut listener: impl FnMut(String) + Send + 'static,
) -> Outcome<String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        verb: String,
        until: Option<Value>,
        skip: Option<Vec<String>>,
        #[serde(rename = "timeoutSeconds")]
        timeout: Option<f64>,
    }
    let Request {
        verb,
        until,
        skip,
        timeout,
    } = arguments(&request)?;
    let timeout = timeout.map(Duration::try_from_secs_f64).transpose();
    let timeout = timeout.map_err(|_| {
        Failure::new(
            "option-invalid",
            "the timeout is a number of seconds, from 0 up",
        )
    })?;
    let until = until.map(|phase| {
        phase
            .as_str()
            .map_or_else(|| phase.to_string(), str::to_owned)
    });
    let options = Options::new()
        .stop_with(&stop)
        .on_event(move |event| listener(told(event)));
    let options = skip.into_iter().flatten().fold(options, Options::skip);
    let options = until.into_iter().fold(
        timeout.into_iter().fold(options, Options::timeout),
        Options::until,
    );
    let (cluster, plan) = (connect(source, &stop).await?, &plan);
    Ok(match verb.as_str() {
        "check" => cluster.check(plan, options).await.map(|()| "null".into())?,
        "apply" => told(&cluster.apply(plan, journal, options).await?),
        "rollback" => told(&cluster.rollback(plan, journal, options).await?),
        _ => unreachable!("a cluster cannot {verb}"),
    })
}

pub async fn status(plan: &Plan, journal: PathBuf) -> Outcome<String> {
    Ok(told(&crate::status(plan, journal).await?))
}
