//! Describes kube's errors without revealing secrets.

use std::error::Error;

fn causes(error: &kube::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(Some(error as &dyn Error), |&error| error.source())
}

/// Tells whether getting the credentials failed. Every cause is checked, because a failure to
/// refresh a token comes wrapped in another error.
pub(super) fn is_about_credentials(error: &kube::Error) -> bool {
    causes(error).any(|cause| cause.is::<kube::client::AuthError>())
}

/// Returns the error's root cause. If that could quote the output of a credential plugin, or a
/// proxy's URL with its password, it returns a fixed message instead.
pub(super) fn describe(error: &kube::Error) -> String {
    if is_about_credentials(error) {
        return "getting its credentials failed; check whether kubectl works with it".into();
    }
    let is_about_proxy = matches!(
        error,
        kube::Error::ProxyProtocolUnsupported { .. } | kube::Error::ProxyProtocolDisabled { .. }
    );
    if is_about_proxy {
        return "its proxy uses an unsupported protocol".into();
    }
    let root_cause = causes(error).last();
    root_cause.map(ToString::to_string).unwrap_or_default()
}
