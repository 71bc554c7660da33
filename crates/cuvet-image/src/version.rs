//! Two-part version numbers.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A version of CUDA or of the PTX language, such as 12.4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Version {
    /// The number before the dot.
    pub major: u16,
    /// The number after the dot.
    pub minor: u16,
}

impl Version {
    /// The version `major.minor`.
    pub const fn new(major: u16, minor: u16) -> Self {
        Self { major, minor }
    }

    /// Decodes 1000 × major + 10 × minor, the form that `cuDriverGetVersion` returns.
    pub const fn from_cuda_number(number: u32) -> Self {
        Self::new((number / 1000) as u16, (number % 1000 / 10) as u16)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl FromStr for Version {
    type Err = String;

    /// Reads `13`, `13.0` or `13.0.88`; what follows the minor number is dropped.
    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Result<Vec<u16>, _> = text.trim().split('.').map(str::parse).collect();
        match parts.as_deref() {
            Ok([major]) => Ok(Self::new(*major, 0)),
            Ok([major, minor, ..]) => Ok(Self::new(*major, *minor)),
            _ => Err(format!("{text:?} is not a version such as 12.4")),
        }
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
