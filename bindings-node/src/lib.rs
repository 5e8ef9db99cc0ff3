//! `kuberefit.node`. The modules in `ts/` wrap it, and `ts/native.ts` gives its types.
#![allow(missing_docs, reason = "what users see is documented in the wrapper")]

use std::sync::Arc;

use kuberefit_runner::__bindings::{self as shared, Failure};
use napi::bindgen_prelude::{Buffer, Promise, Uint8ArraySlice, Utf16String};
use napi::threadsafe_function::ThreadsafeFunction;
use napi::{Error, Result, Status};
use napi_derive::napi;

// Inside Node, a patch is about a tenth slower with the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Listener = ThreadsafeFunction<String, Promise<()>, String, Status, false>;

/// napi's errors have only its own codes, so ours travel in the message, from which the wrapper makes an error.
fn throw(failure: Failure) -> Error {
    Error::from_reason(serde_json::json!(failure).to_string())
}

fn compute<T, E: Into<Failure>>(work: impl FnOnce() -> std::result::Result<T, E>) -> Result<T> {
    shared::guard(work).map_err(throw)
}

async fn wait<T, E: Into<Failure>>(
    work: impl Future<Output = std::result::Result<T, E>>,
) -> Result<T> {
    shared::guard_async(work).await.map_err(throw)
}

#[napi]
pub struct Snapshot(kuberefit::Snapshot);

#[napi]
impl Snapshot {
    #[napi(constructor)]
    pub fn new(files: Vec<(String, Buffer)>) -> Result<Self> {
        compute(|| {
            kuberefit::Snapshot::from_files(files.iter().map(|(path, bytes)| (path, &bytes[..])))
        })
        .map(Self)
    }

    /// Copies share their bytes. Work on another thread gets one, since `insert` may be called meanwhile.
    #[napi]
    pub fn copy(&self) -> Self {
        Self(self.0.clone())
    }

    #[napi]
    pub async fn save(&self, folder: String) -> Result<()> {
        wait(kuberefit_runner::save(&self.0, folder)).await
    }

    #[napi]
    pub fn files(&self) -> Vec<(String, Buffer)> {
        self.0
            .to_files()
            .map(|(path, bytes)| (path, bytes.into_owned().into()))
            .collect()
    }

    #[napi]
    pub fn insert(&mut self, object: String) -> Result<()> {
        compute(|| shared::insert(&mut self.0, &object))
    }

    #[napi]
    pub fn part(&self, name: String) -> Result<String> {
        compute(|| shared::snapshot_part(&self.0, &name))
    }

    #[napi]
    pub fn plan(&self, intent: String) -> Result<Plan> {
        compute(|| shared::plan(&self.0, &intent)).map(Plan)
    }
}

#[napi]
pub struct Plan(kuberefit::Plan);

#[napi]
impl Plan {
    #[napi(constructor)]
    pub fn new(json: Uint8ArraySlice<'_>) -> Result<Self> {
        compute(|| kuberefit::Plan::from_json(&json[..])).map(Self)
    }

    #[napi]
    pub fn part(&self, name: String) -> Result<String> {
        compute(|| shared::plan_part(&self.0, &name))
    }

    #[napi]
    pub fn simulate(&self, snapshot: &Snapshot) -> Result<Snapshot> {
        compute(|| self.0.simulate(&snapshot.0)).map(Snapshot)
    }

    #[napi]
    pub async fn status(&self, journal: String) -> Result<String> {
        wait(shared::status(&self.0, journal.into())).await
    }
}

#[napi]
#[derive(Default)]
pub struct Stop(kuberefit_runner::Stop);

#[napi]
impl Stop {
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    #[napi]
    pub fn request(&self) {
        self.0.request();
    }
}

#[napi]
pub struct Cluster(shared::Source);

#[napi]
impl Cluster {
    #[napi(constructor)]
    pub fn new(path: Option<String>, targets: String) -> Self {
        Self((path.map(Into::into), targets))
    }

    #[napi]
    pub async fn capture(
        &self,
        intent: String,
        folder: Option<String>,
        stop: &Stop,
    ) -> Result<Snapshot> {
        wait(shared::capture(
            self.0.clone(),
            intent,
            folder.map(Into::into),
            stop.0.clone(),
        ))
        .await
        .map(Snapshot)
    }

    #[napi]
    pub async fn run(
        &self,
        plan: &Plan,
        journal: String,
        request: String,
        stop: &Stop,
        listener: Arc<Listener>,
    ) -> Result<String> {
        // The run waits for each event to be handled, so that a listener can stop it before the next step.
        let tell = move |event| {
            let handled = async { listener.call_async(event).await?.await };
            _ = tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(handled));
        };
        wait(shared::run(
            self.0.clone(),
            plan.0.clone(),
            journal.into(),
            request,
            stop.0.clone(),
            tell,
        ))
        .await
    }
}

#[napi]
pub async fn load(folder: String) -> Result<Snapshot> {
    wait(kuberefit_runner::load(folder)).await.map(Snapshot)
}

#[napi]
pub fn parse_intent(typed: Uint8ArraySlice<'_>) -> Result<String> {
    compute(|| shared::parse_intent(&typed))
}

/// Once a manifest has one character past Latin-1, Node's own conversions are slow, so the text crosses as UTF-16.
#[napi]
pub fn patch(text: Utf16String, request: String) -> Result<Utf16String> {
    if encoding_rs::mem::utf16_valid_up_to(&text) < text.len() {
        return Err(Error::new(
            Status::InvalidArg,
            "a well-formed string is expected here",
        ));
    }
    let mut bytes = vec![0; text.len() * 3];
    let length = encoding_rs::mem::convert_utf16_to_utf8(&text, &mut bytes);
    // Each copy goes once it is used, so that the next can have its pages.
    drop(text);
    let patched = compute(|| {
        shared::patch(
            str::from_utf8(&bytes[..length]).expect("it is converted"),
            &request,
        )
    })?;
    drop(bytes);
    let mut units = vec![0; patched.len()];
    let length = encoding_rs::mem::convert_str_to_utf16(&patched, &mut units);
    units.truncate(length);
    Ok(units.into())
}

#[napi]
pub fn transform(name: String, arguments: String) -> Result<String> {
    compute(|| shared::transform(&name, &arguments))
}
