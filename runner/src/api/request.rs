//! The paths of the API, and builders for requests to them.

use kube::core::request::Error as BuildError;
use kuberefit::__runner::ApiPath;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::error::{AttemptError, Error};

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(super) type Request = http::Request<Vec<u8>>;

/// Returns `/api/v1` for the core group, and a path such as `/apis/apps/v1` for any other.
pub(super) fn api_version_path(api_version: &str) -> String {
    if api_version.contains('/') {
        format!("/apis/{api_version}")
    } else {
        format!("/api/{api_version}")
    }
}

/// Returns kube's request builder for the collection that is, or that contains, `location`.
pub(super) fn collection(location: &ApiPath) -> kube::core::Request {
    // kube escapes an object's name, but uses the collection's path as it is given.
    let namespace = utf8_percent_encode(&location.namespace, ESCAPED_IN_PATH);
    let resource = utf8_percent_encode(&location.resource, ESCAPED_IN_PATH);
    let prefix = api_version_path(&location.api_version);
    let path = if location.namespace.is_empty() {
        format!("{prefix}/{resource}")
    } else {
        format!("{prefix}/namespaces/{namespace}/{resource}")
    };
    kube::core::Request::new(path)
}

/// Builds a GET request for a path that is not a resource, such as `/readyz`.
pub(super) fn non_resource_request(path: &str) -> Result<Request, AttemptError> {
    let request = http::Request::get(path).body(Vec::new());
    Ok(request.map_err(BuildError::BuildRequest)?)
}

pub(super) fn json_body(value: &Value) -> Vec<u8> {
    value.to_string().into_bytes()
}

impl From<BuildError> for AttemptError {
    fn from(error: BuildError) -> Self {
        let message = format!("cannot send a request to the API server: {error}");
        Error::new("api-refused", message).into()
    }
}
