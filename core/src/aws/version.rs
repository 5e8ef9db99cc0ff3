//! A controller's version.

use super::Controller;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub u32, pub u32, pub u32);

impl Version {
    pub(super) const LATEST: Self = Self(u32::MAX, 0, 0);

    /// Reads `2.7` or `v1.30.5-eks-abc`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let numbers = text
            .strip_prefix('v')
            .unwrap_or(text)
            .split(['-', '+'])
            .next()?;
        match numbers
            .split('.')
            .map(|number| number.parse().ok())
            .collect::<Option<Vec<u32>>>()?[..]
        {
            [major, minor] => Some(Self(major, minor, 0)),
            [major, minor, patch] => Some(Self(major, minor, patch)),
            _ => None,
        }
    }
}

/// Older controllers ignore the annotation without a word. No version means the latest.
pub(crate) fn reads_subnets_annotation(controller: Controller, version: Option<Version>) -> bool {
    let version = version.unwrap_or(Version::LATEST);
    match controller {
        Controller::CloudProvider => {
            version >= Version(1, 20, 6)
                || (Version(1, 19, 10)..Version(1, 20, 0)).contains(&version)
        }
        Controller::LoadBalancerController => version >= Version(2, 1, 0),
        Controller::AutoMode => true,
        Controller::Other | Controller::Nobody => false,
    }
}
