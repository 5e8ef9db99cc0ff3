//! The module `kuberefit._native`.
//!
//! The package's Python modules wrap it, and `_native.pyi` declares its types.

mod errors;
mod worker;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use errors::to_exception;
use kuberefit_runner::__bindings::{self as shared, Failure, TargetsSource};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use worker::{new_runtime, run_interruptibly};

/// Runs `work` with the GIL released, and converts its error or panic to an exception.
fn without_gil<T: Send, E: Into<Failure>>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> PyResult<T> {
    py.detach(|| shared::catch_panic(work))
        .map_err(to_exception)
}

/// Like [`without_gil`], for a future. Ctrl-C cannot interrupt it, so it is only for local files.
fn block_on<T: Send, E: Into<Failure>>(
    py: Python<'_>,
    work: impl Future<Output = Result<T, E>> + Send,
) -> PyResult<T> {
    let runtime = new_runtime()?;
    without_gil(py, || runtime.block_on(work))
}

#[pyclass(frozen)]
struct Snapshot(Mutex<kuberefit::Snapshot>);

impl Snapshot {
    fn wrap(snapshot: kuberefit::Snapshot) -> Self {
        Self(Mutex::new(snapshot))
    }

    fn lock(&self) -> MutexGuard<'_, kuberefit::Snapshot> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns a copy, so that a slow call need not hold the lock. Copies share their bytes.
    fn copy(&self) -> kuberefit::Snapshot {
        self.lock().clone()
    }
}

#[pymethods]
impl Snapshot {
    #[new]
    fn new(py: Python<'_>, files: Vec<(String, PyBackedBytes)>) -> PyResult<Self> {
        let files = files.iter().map(|(path, bytes)| (path, &bytes[..]));
        without_gil(py, || kuberefit::Snapshot::from_files(files)).map(Self::wrap)
    }

    #[staticmethod]
    fn load(py: Python<'_>, folder: PathBuf) -> PyResult<Self> {
        block_on(py, kuberefit_runner::load(folder)).map(Self::wrap)
    }

    fn save(&self, py: Python<'_>, folder: PathBuf) -> PyResult<()> {
        block_on(py, async {
            kuberefit_runner::save(&self.copy(), folder).await
        })
    }

    fn files(&self, py: Python<'_>) -> PyResult<Vec<(String, Vec<u8>)>> {
        without_gil(py, || {
            let mut files = Vec::new();
            for (path, bytes) in self.copy().to_files() {
                files.push((path, bytes.into_owned()));
            }
            Ok::<_, Failure>(files)
        })
    }

    fn insert(&self, py: Python<'_>, object: &str) -> PyResult<()> {
        without_gil(py, || shared::insert(&mut self.lock(), object))
    }

    /// Returns the property `capturedAt`, `gaps`, `inspection` or `outline` as JSON.
    fn property(&self, py: Python<'_>, name: &str) -> PyResult<String> {
        without_gil(py, || shared::snapshot_property(&self.lock(), name))
    }

    /// Answers a query that takes arguments. `shared::query_snapshot` says which there are.
    fn query(&self, py: Python<'_>, query: &str) -> PyResult<String> {
        without_gil(py, || shared::query_snapshot(&self.copy(), query))
    }

    fn plan(&self, py: Python<'_>, intent: &str) -> PyResult<Plan> {
        without_gil(py, || shared::plan(&self.copy(), intent)).map(Plan)
    }
}

#[pyclass(frozen)]
struct Plan(kuberefit::Plan);

#[pymethods]
impl Plan {
    #[new]
    fn new(py: Python<'_>, json: &[u8]) -> PyResult<Self> {
        without_gil(py, || kuberefit::Plan::from_json(json)).map(Self)
    }

    /// Returns a property such as `findings`, or a rendering such as `markdown`, as JSON.
    /// `shared::plan_property` lists the names.
    fn property(&self, py: Python<'_>, name: &str) -> PyResult<String> {
        without_gil(py, || shared::plan_property(&self.0, name))
    }

    fn simulate(&self, py: Python<'_>, snapshot: &Snapshot) -> PyResult<Snapshot> {
        without_gil(py, || self.0.simulate(&snapshot.copy())).map(Snapshot::wrap)
    }

    fn rbac_rules(&self, py: Python<'_>, snapshot: &Snapshot) -> PyResult<String> {
        without_gil(py, || shared::rbac_rules(&self.0, &snapshot.copy()))
    }

    fn rewrite(&self, py: Python<'_>, text: &str, is_beside: bool) -> PyResult<String> {
        without_gil(py, || shared::rewrite(&self.0, text, is_beside))
    }

    fn rewrite_folder(&self, py: Python<'_>, folder: PathBuf, is_beside: bool) -> PyResult<String> {
        block_on(py, shared::rewrite_folder(&self.0, folder, is_beside))
    }

    fn status(&self, py: Python<'_>, journal: PathBuf) -> PyResult<String> {
        block_on(py, shared::status(&self.0, journal))
    }
}

#[pyclass(frozen)]
struct Cluster(TargetsSource);

#[pymethods]
impl Cluster {
    /// Uses the targets file at `path`. If `path` is `None`, uses the JSON in `targets` instead.
    #[new]
    fn new(py: Python<'_>, path: Option<PathBuf>, targets: String) -> PyResult<Self> {
        let source = match path {
            Some(path) => TargetsSource::File(std::path::absolute(path)?),
            None => TargetsSource::Json(targets),
        };
        // Read the targets and the kubeconfig now, so that the constructor reports mistakes in
        // them. This contacts no server.
        run_interruptibly(py, None, None, |stop, _listener| async move {
            shared::load_cluster(source.clone(), &stop).await?;
            Ok(Self(source))
        })
    }

    fn capture(
        &self,
        py: Python<'_>,
        intent: String,
        folder: Option<PathBuf>,
        stop_event: Option<Py<PyAny>>,
    ) -> PyResult<Snapshot> {
        let source = self.0.clone();
        let snapshot = run_interruptibly(py, None, stop_event.as_ref(), |stop, _listener| {
            shared::capture(source, intent, folder, stop)
        })?;
        Ok(Snapshot::wrap(snapshot))
    }

    fn capture_for_inspection(
        &self,
        py: Python<'_>,
        stop_event: Option<Py<PyAny>>,
    ) -> PyResult<Snapshot> {
        let source = self.0.clone();
        let snapshot = run_interruptibly(py, None, stop_event.as_ref(), |stop, _listener| {
            shared::capture_for_inspection(source, stop)
        })?;
        Ok(Snapshot::wrap(snapshot))
    }

    fn name(&self, py: Python<'_>) -> PyResult<String> {
        let source = self.0.clone();
        run_interruptibly(py, None, None, |stop, _listener| async move {
            Ok(shared::load_cluster(source, &stop).await?.name().to_owned())
        })
    }

    /// Checks, applies or rolls back a plan. Returns JSON: the status, the preview of a rollback,
    /// or `null` after a check.
    ///
    /// `request` is a JSON object with the `verb`, such as `apply`, and the options `until`,
    /// `skip`, `accept` and `timeoutSeconds`.
    fn run(
        &self,
        py: Python<'_>,
        plan: &Plan,
        journal: PathBuf,
        request: String,
        callback: Py<PyAny>,
        stop_event: Option<Py<PyAny>>,
    ) -> PyResult<String> {
        let source = self.0.clone();
        let plan = plan.0.clone();
        run_interruptibly(
            py,
            Some(&callback),
            stop_event.as_ref(),
            |stop, listener| shared::run(source, plan, journal, request, stop, listener),
        )
    }
}

#[pyfunction]
fn parse_intent(py: Python<'_>, content: &[u8]) -> PyResult<String> {
    without_gil(py, || shared::parse_intent(content))
}

/// Patches the manifest `text`. `request` is a JSON object with the `patch`, its `type`, and the
/// `kind`, `name` and `namespace` that select the objects to patch.
#[pyfunction]
fn patch(py: Python<'_>, text: &str, request: &str) -> PyResult<String> {
    without_gil(py, || shared::patch(text, request))
}

/// Calls a function of the `aws`, `cidr`, `join` or `taint` module by its name, such as
/// `cidr.parse`. `arguments` is a JSON list, and the result is JSON too.
#[pyfunction]
fn transform(py: Python<'_>, name: &str, arguments: &str) -> PyResult<String> {
    without_gil(py, || shared::transform(name, arguments))
}

/// Runs the `kuberefit` command, and returns its exit code.
#[pyfunction]
fn run_command(py: Python<'_>, is_kubectl_plugin: bool, arguments: Vec<OsString>) -> u8 {
    let program = if is_kubectl_plugin {
        "kubectl refit"
    } else {
        "kuberefit"
    };
    py.detach(|| kuberefit_cli::main(program, arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Cluster, Plan, Snapshot, parse_intent, patch, run_command, transform};
}
