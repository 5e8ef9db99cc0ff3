//! `kuberefit._native`. The package's own modules wrap it, and `_native.pyi` gives its types.

mod wait;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use kuberefit_runner::__bindings::{self as shared, Failure};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use wait::{runtime, wait};

pyo3::import_exception!(kuberefit._errors, InputError);
pyo3::import_exception!(kuberefit._errors, ClusterError);
pyo3::import_exception!(kuberefit._errors, InternalError);

fn raise(failure: Failure) -> PyErr {
    let is_about_cluster = failure.is_about_cluster();
    let arguments = (failure.message, failure.code, failure.file, failure.line);
    match failure.code {
        "internal" => InternalError::new_err(arguments),
        _ if is_about_cluster => ClusterError::new_err(arguments),
        _ => InputError::new_err(arguments),
    }
}

/// Lets other threads run meanwhile.
fn compute<T: Send, E: Into<Failure>>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> PyResult<T> {
    py.detach(|| shared::guard(work)).map_err(raise)
}

/// For I/O on files alone.
fn finish<T: Send, E: Into<Failure>>(
    py: Python<'_>,
    work: impl Future<Output = Result<T, E>> + Send,
) -> PyResult<T> {
    let runtime = runtime()?;
    compute(py, || runtime.block_on(work))
}

#[pyclass(frozen)]
struct Snapshot(Mutex<kuberefit::Snapshot>);

impl Snapshot {
    fn of(snapshot: kuberefit::Snapshot) -> Self {
        Self(Mutex::new(snapshot))
    }

    fn lock(&self) -> MutexGuard<'_, kuberefit::Snapshot> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Copies share their bytes, and with one no call holds another up.
    fn copy(&self) -> kuberefit::Snapshot {
        self.lock().clone()
    }
}

#[pymethods]
impl Snapshot {
    #[new]
    fn new(py: Python<'_>, files: Vec<(String, PyBackedBytes)>) -> PyResult<Self> {
        let files = files.iter().map(|(path, bytes)| (path, &bytes[..]));
        compute(py, || kuberefit::Snapshot::from_files(files)).map(Self::of)
    }

    #[staticmethod]
    fn load(py: Python<'_>, folder: PathBuf) -> PyResult<Self> {
        finish(py, kuberefit_runner::load(folder)).map(Self::of)
    }

    fn save(&self, py: Python<'_>, folder: PathBuf) -> PyResult<()> {
        finish(py, async {
            kuberefit_runner::save(&self.copy(), folder).await
        })
    }

    fn files(&self, py: Python<'_>) -> PyResult<Vec<(String, Vec<u8>)>> {
        compute(py, || {
            Ok::<_, Failure>(
                self.copy()
                    .to_files()
                    .map(|(path, bytes)| (path, bytes.into()))
                    .collect(),
            )
        })
    }

    fn insert(&self, py: Python<'_>, object: &str) -> PyResult<()> {
        compute(py, || shared::insert(&mut self.lock(), object))
    }

    fn part(&self, py: Python<'_>, name: &str) -> PyResult<String> {
        compute(py, || shared::snapshot_part(&self.lock(), name))
    }

    fn plan(&self, py: Python<'_>, intent: &str) -> PyResult<Plan> {
        compute(py, || shared::plan(&self.copy(), intent)).map(Plan)
    }
}

#[pyclass(frozen)]
struct Plan(kuberefit::Plan);

#[pymethods]
impl Plan {
    #[new]
    fn new(py: Python<'_>, json: &[u8]) -> PyResult<Self> {
        compute(py, || kuberefit::Plan::from_json(json)).map(Self)
    }

    fn part(&self, py: Python<'_>, name: &str) -> PyResult<String> {
        compute(py, || shared::plan_part(&self.0, name))
    }

    fn simulate(&self, py: Python<'_>, snapshot: &Snapshot) -> PyResult<Snapshot> {
        compute(py, || self.0.simulate(&snapshot.copy())).map(Snapshot::of)
    }

    fn status(&self, py: Python<'_>, journal: PathBuf) -> PyResult<String> {
        finish(py, shared::status(&self.0, journal))
    }
}

#[pyclass(frozen)]
struct Cluster(shared::Source);

#[pymethods]
impl Cluster {
    #[new]
    fn new(py: Python<'_>, path: Option<PathBuf>, targets: String) -> PyResult<Self> {
        let source = (path.map(std::path::absolute).transpose()?, targets);
        wait(py, None, |stop, _| async move {
            shared::connect(source.clone(), &stop)
                .await
                .map(|_| Self(source))
        })
    }

    fn capture(
        &self,
        py: Python<'_>,
        intent: String,
        folder: Option<PathBuf>,
    ) -> PyResult<Snapshot> {
        let source = self.0.clone();
        wait(py, None, |stop, _| {
            shared::capture(source, intent, folder, stop)
        })
        .map(Snapshot::of)
    }

    fn run(
        &self,
        py: Python<'_>,
        plan: &Plan,
        journal: PathBuf,
        request: String,
        callback: Py<PyAny>,
    ) -> PyResult<String> {
        let (source, plan) = (self.0.clone(), plan.0.clone());
        wait(py, Some(&callback), |stop, listener| {
            shared::run(source, plan, journal, request, stop, listener)
        })
    }
}

#[pyfunction]
fn parse_intent(py: Python<'_>, typed: &[u8]) -> PyResult<String> {
    compute(py, || shared::parse_intent(typed))
}

#[pyfunction]
fn patch(py: Python<'_>, text: &str, request: &str) -> PyResult<String> {
    compute(py, || shared::patch(text, request))
}

#[pyfunction]
fn transform(py: Python<'_>, name: &str, arguments: &str) -> PyResult<String> {
    compute(py, || shared::transform(name, arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Cluster, Plan, Snapshot, parse_intent, patch, transform};
}
