//! Sends a container's own HTTP probe from its host. The kubelet reports the result only at the
//! probe's next period, which is ten seconds by default.

use serde_json::Value;

use crate::join::url_host;
use crate::manifest::FieldPath;

/// Defines the shell function `answers URL`. Like the kubelet, it does not verify certificates.
pub(super) const ANSWERS: &str =
    r#"answers() { curl -qsfkg --noproxy '*' -m 3 -o /dev/null --url "$1"; }"#;

/// The URL of a container's probe. It is `None` unless the probe is a plain HTTP request.
pub(crate) fn probe_url(container: &Value, probe: &str, default_host: &str) -> Option<String> {
    let request = &container[probe]["httpGet"];
    let port = match request["port"].as_str() {
        Some(name) => FieldPath::of("ports")
            .named(name)
            .key("containerPort")
            .get(container)?,
        None => &request["port"],
    };
    let scheme = request["scheme"]
        .as_str()
        .unwrap_or("http")
        .to_ascii_lowercase();
    let host = url_host(request["host"].as_str().unwrap_or(default_host));
    let path = request["path"].as_str()?;
    let has_headers = request["httpHeaders"].is_array();
    (!has_headers).then(|| format!("{scheme}://{host}:{port}{path}"))
}
