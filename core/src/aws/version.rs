//! The version of the AWS Load Balancer Controller, of the AWS cloud provider's service controller,
//! or of Kubernetes.

use std::fmt;

/// The major, minor and patch numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// Later than any release. It is assumed when the real version is unknown.
    pub(crate) const LATEST: Self = Self(u32::MAX, 0, 0);

    /// Reads a version such as `2.7` or `v1.30.5-eks-abc`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix('v').unwrap_or(text);
        let without_suffix = text.split(['-', '+']).next()?;
        let mut numbers = Vec::new();
        for number in without_suffix.split('.') {
            numbers.push(number.parse().ok()?);
        }
        match numbers[..] {
            [major, minor] => Some(Self(major, minor, 0)),
            [major, minor, patch] => Some(Self(major, minor, patch)),
            _ => None,
        }
    }

    pub(super) fn major(self) -> u32 {
        self.0
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(major, minor, patch) = self;
        write!(f, "{major}.{minor}.{patch}")
    }
}
