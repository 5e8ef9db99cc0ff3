//! Converts failures to the exceptions that `kuberefit/_errors.py` defines.

use kuberefit_runner::__bindings::Failure;
use pyo3::PyErr;

pyo3::import_exception!(kuberefit._errors, InputError);
pyo3::import_exception!(kuberefit._errors, ClusterError);
pyo3::import_exception!(kuberefit._errors, InternalError);

pub(crate) fn to_exception(failure: Failure) -> PyErr {
    let is_about_cluster = failure.is_about_cluster();
    let arguments = (failure.message, failure.code, failure.file, failure.line);
    if failure.code == "internal" {
        InternalError::new_err(arguments)
    } else if is_about_cluster {
        ClusterError::new_err(arguments)
    } else {
        InputError::new_err(arguments)
    }
}
