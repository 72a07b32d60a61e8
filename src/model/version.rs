//! Kubernetes versions, to the minor release.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A Kubernetes 1.x release, read from `1.34`, `v1.34.3` or `v1.34.3-eks-1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct KubeVersion(pub u32);

impl KubeVersion {
    /// The oldest release that the rules describe.
    pub const OLDEST: Self = Self(29);
    /// The newest release that the rules describe. A newer server is judged by its rules, then by a dry run.
    pub const NEWEST: Self = Self(37);
}

/// Text that is not a Kubernetes version.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a Kubernetes version such as 1.34 or v1.34.3")]
pub struct VersionError(String);

impl FromStr for KubeVersion {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        let rest = text.strip_prefix('v').unwrap_or(text).strip_prefix("1.");
        let minor: Option<u32> = rest.and_then(|rest| rest.split(['.', '-', '+']).next()?.parse().ok());
        minor.map(Self).ok_or_else(|| VersionError(text.to_owned()))
    }
}

impl TryFrom<String> for KubeVersion {
    type Error = VersionError;

    fn try_from(text: String) -> Result<Self, VersionError> {
        text.parse()
    }
}

impl From<KubeVersion> for String {
    fn from(version: KubeVersion) -> Self {
        version.to_string()
    }
}

impl fmt::Display for KubeVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}
