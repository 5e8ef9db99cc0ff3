//! The native module `kuberefit.node`.
//!
//! The modules in `ts/` wrap it, and `ts/native.ts` declares its types.
#![allow(missing_docs, reason = "what users see is documented in the wrapper")]

use std::sync::Arc;

use kuberefit_runner::__bindings::{self as shared, Failure, TargetsSource};
use napi::bindgen_prelude::{Buffer, Promise, Uint8ArraySlice, Utf16String};
use napi::threadsafe_function::ThreadsafeFunction;
use napi::{Error, Result, Status};
use napi_derive::napi;

// Inside Node, patching is about 10% slower with the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The JavaScript function that receives the JSON of each event.
type Listener = ThreadsafeFunction<String, Promise<()>, String, Status, false>;

/// Converts a failure to a JavaScript error. A napi error can have only napi's own codes. So the
/// failure is sent as JSON in the message, and `ts/native.ts` turns it into a `KuberefitError`.
fn to_napi_error(failure: Failure) -> Error {
    Error::from_reason(serde_json::json!(failure).to_string())
}

/// Runs `work`, and converts its error or panic to a JavaScript error.
fn call<T, E: Into<Failure>>(work: impl FnOnce() -> std::result::Result<T, E>) -> Result<T> {
    shared::catch_panic(work).map_err(to_napi_error)
}

/// Like [`call`], for a future.
async fn call_async<T, E: Into<Failure>>(
    work: impl Future<Output = std::result::Result<T, E>>,
) -> Result<T> {
    shared::catch_panic_async(work).await.map_err(to_napi_error)
}

#[napi]
pub struct Snapshot(kuberefit::Snapshot);

#[napi]
impl Snapshot {
    #[napi(constructor)]
    pub fn new(files: Vec<(String, Buffer)>) -> Result<Self> {
        let files = files.iter().map(|(path, bytes)| (path, &bytes[..]));
        call(|| kuberefit::Snapshot::from_files(files)).map(Self)
    }

    /// Returns a copy for work on another thread, because `insert` may be called meanwhile. Copies
    /// share their bytes.
    #[napi]
    pub fn copy(&self) -> Self {
        Self(self.0.clone())
    }

    #[napi]
    pub async fn save(&self, folder: String) -> Result<()> {
        call_async(kuberefit_runner::save(&self.0, folder)).await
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
        call(|| shared::insert(&mut self.0, &object))
    }

    /// Returns the property `capturedAt`, `gaps`, `inspection` or `outline` as JSON.
    #[napi]
    pub fn property(&self, name: String) -> Result<String> {
        call(|| shared::snapshot_property(&self.0, &name))
    }

    #[napi]
    pub fn plan(&self, intent: String) -> Result<Plan> {
        call(|| shared::plan(&self.0, &intent)).map(Plan)
    }

    /// Plans on another thread. Call it on a [copy](Self::copy).
    #[napi]
    pub async fn plan_async(&self, intent: String) -> Result<Plan> {
        tokio::task::block_in_place(|| self.plan(intent))
    }

    /// Answers a query that takes arguments. `shared::query_snapshot` says which there are.
    #[napi]
    pub fn query(&self, query: String) -> Result<String> {
        call(|| shared::query_snapshot(&self.0, &query))
    }
}

#[napi]
pub struct Plan(kuberefit::Plan);

#[napi]
impl Plan {
    #[napi(constructor)]
    pub fn new(json: Uint8ArraySlice<'_>) -> Result<Self> {
        call(|| kuberefit::Plan::from_json(&json[..])).map(Self)
    }

    /// Returns a property such as `findings`, or a rendering such as `markdown`, as JSON.
    /// `shared::plan_property` lists the names.
    #[napi]
    pub fn property(&self, name: String) -> Result<String> {
        call(|| shared::plan_property(&self.0, &name))
    }

    #[napi]
    pub fn simulate(&self, snapshot: &Snapshot) -> Result<Snapshot> {
        call(|| self.0.simulate(&snapshot.0)).map(Snapshot)
    }

    #[napi]
    pub fn rbac_rules(&self, snapshot: &Snapshot) -> Result<String> {
        call(|| shared::rbac_rules(&self.0, &snapshot.0))
    }

    #[napi]
    pub fn rewrite(&self, text: String, is_beside: bool) -> Result<String> {
        call(|| shared::rewrite(&self.0, &text, is_beside))
    }

    #[napi]
    pub async fn rewrite_folder(&self, folder: String, is_beside: bool) -> Result<String> {
        call_async(shared::rewrite_folder(&self.0, folder.into(), is_beside)).await
    }

    #[napi]
    pub async fn status(&self, journal: String) -> Result<String> {
        call_async(shared::status(&self.0, journal.into())).await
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
pub struct Cluster(TargetsSource);

#[napi]
impl Cluster {
    /// Uses the targets file at `path`. If `path` is `None`, uses the JSON in `targets` instead.
    #[napi(constructor)]
    pub fn new(path: Option<String>, targets: String) -> Self {
        match path {
            Some(path) => Self(TargetsSource::File(path.into())),
            None => Self(TargetsSource::Json(targets)),
        }
    }

    #[napi]
    pub async fn capture(
        &self,
        intent: String,
        folder: Option<String>,
        stop: &Stop,
    ) -> Result<Snapshot> {
        let folder = folder.map(Into::into);
        let capture = shared::capture(self.0.clone(), intent, folder, stop.0.clone());
        call_async(capture).await.map(Snapshot)
    }

    #[napi]
    pub async fn capture_for_inspection(&self, stop: &Stop) -> Result<Snapshot> {
        let capture = shared::capture_for_inspection(self.0.clone(), stop.0.clone());
        call_async(capture).await.map(Snapshot)
    }

    #[napi]
    pub async fn name(&self, stop: &Stop) -> Result<String> {
        let cluster = call_async(shared::load_cluster(self.0.clone(), &stop.0)).await?;
        Ok(cluster.name().to_owned())
    }

    /// Checks, applies or rolls back a plan. Returns JSON: the status, the preview of a rollback,
    /// or `null` after a check.
    ///
    /// `request` is a JSON object with the `verb`, such as `apply`, and the options `until`,
    /// `skip`, `accept` and `timeoutSeconds`.
    #[napi]
    pub async fn run(
        &self,
        plan: &Plan,
        journal: String,
        request: String,
        stop: &Stop,
        listener: Arc<Listener>,
    ) -> Result<String> {
        let run = shared::run(
            self.0.clone(),
            plan.0.clone(),
            journal.into(),
            request,
            stop.0.clone(),
            move |event| send_event(&listener, event),
        );
        call_async(run).await
    }
}

/// Blocks until JavaScript has handled the event, so that the listener can stop the run before its
/// next step. The result is ignored, because `ts/cluster.ts` catches the listener's errors.
fn send_event(listener: &Listener, event: String) {
    let handled = async {
        let promise = listener.call_async(event).await?;
        promise.await
    };
    let runtime = tokio::runtime::Handle::current();
    _ = tokio::task::block_in_place(|| runtime.block_on(handled));
}

#[napi]
pub async fn load(folder: String) -> Result<Snapshot> {
    call_async(kuberefit_runner::load(folder))
        .await
        .map(Snapshot)
}

#[napi]
pub fn parse_intent(content: Uint8ArraySlice<'_>) -> Result<String> {
    call(|| shared::parse_intent(&content))
}

/// Patches the manifest `text`. `request` is a JSON object with the `patch`, its `type`, and the
/// `kind`, `name` and `namespace` that select the objects to patch.
///
/// The manifest is passed as UTF-16, because Node's own conversion to UTF-8 is slow for a string
/// that has any character outside Latin-1.
#[napi]
pub fn patch(text: Utf16String, request: String) -> Result<Utf16String> {
    if encoding_rs::mem::utf16_valid_up_to(&text) < text.len() {
        let message = "expected a string of well-formed Unicode";
        return Err(Error::new(Status::InvalidArg, message));
    }
    // One UTF-16 unit takes at most three bytes in UTF-8.
    let mut utf8 = vec![0; text.len() * 3];
    let utf8_length = encoding_rs::mem::convert_utf16_to_utf8(&text, &mut utf8);
    // Each copy is freed as soon as it has been used, so that the next one can reuse its memory.
    drop(text);

    let patched = call(|| {
        let manifest = str::from_utf8(&utf8[..utf8_length]).expect("the conversion gives UTF-8");
        shared::patch(manifest, &request)
    })?;
    drop(utf8);

    let mut utf16 = vec![0; patched.len()];
    let utf16_length = encoding_rs::mem::convert_str_to_utf16(&patched, &mut utf16);
    utf16.truncate(utf16_length);
    Ok(utf16.into())
}

/// Calls a function of the `aws`, `cidr`, `join` or `taint` module by its name, such as
/// `cidr.parse`. `arguments` is a JSON list, and the result is JSON too.
#[napi]
pub fn transform(name: String, arguments: String) -> Result<String> {
    call(|| shared::transform(&name, &arguments))
}

/// Runs the `kuberefit` command, and returns its exit code.
#[napi]
pub fn run_command(is_kubectl_plugin: bool, words: Vec<String>) -> u8 {
    let program = if is_kubectl_plugin {
        "kubectl refit"
    } else {
        "kuberefit"
    };
    kuberefit_cli::main(program, words.into_iter().map(Into::into))
}
