//! GPU architectures, as compilers name them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The target of an image, such as `sm_90a`. Without a suffix, it is also a GPU's compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Arch {
    /// 10 × major + minor.
    pub number: u16,
    /// How far beyond that capability the code may run.
    pub suffix: Suffix,
}

/// The letter after an architecture's number, from the widest target to the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Suffix {
    /// No letter.
    None,
    /// `f`: for one family of GPUs.
    Family,
    /// `a`: for exactly this compute capability.
    Exact,
}

impl Arch {
    /// The plain architecture `sm_<number>`.
    pub const fn new(number: u16) -> Self {
        Self { number, suffix: Suffix::None }
    }

    /// The 9 of `sm_90`.
    pub const fn major(self) -> u16 {
        self.number / 10
    }

    /// The 6 of `sm_86`.
    pub const fn minor(self) -> u16 {
        self.number % 10
    }

    /// The compute capability, as in `9.0`.
    pub fn capability(self) -> String {
        format!("{}.{}", self.major(), self.minor())
    }

    /// The virtual architecture, as in `compute_90a`.
    pub fn virtual_name(self) -> String {
        format!("compute_{}{}", self.number, self.letter())
    }

    fn letter(self) -> &'static str {
        match self.suffix {
            Suffix::None => "",
            Suffix::Family => "f",
            Suffix::Exact => "a",
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("sm_{}{}", self.number, self.letter()))
    }
}

impl FromStr for Arch {
    type Err = String;

    /// Reads `sm_90a`, `SM90`, `compute_90`, `90` or `9.0`.
    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let bare = ["sm", "compute", "cc"].iter().find_map(|prefix| lower.strip_prefix(prefix));
        let bare = bare.unwrap_or(&lower).trim_start_matches(['_', '-', ' ']);
        let (digits, suffix) = match (bare.strip_suffix('a'), bare.strip_suffix('f')) {
            (Some(digits), _) => (digits, Suffix::Exact),
            (_, Some(digits)) => (digits, Suffix::Family),
            _ => (bare, Suffix::None),
        };
        let number = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}").parse(),
            _ => digits.parse(),
        };
        match number {
            Ok(number @ 10..=399) => Ok(Self { number, suffix }),
            _ => Err(format!("{text:?} is not an architecture such as sm_90 or 9.0")),
        }
    }
}

impl From<Arch> for String {
    fn from(arch: Arch) -> Self {
        arch.to_string()
    }
}

impl TryFrom<String> for Arch {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_usual_spelling() {
        for text in ["sm_90", "SM90", " compute_90 ", "9.0", "90", "sm-90", "cc 9.0"] {
            assert_eq!(text.parse(), Ok(Arch::new(90)), "{text}");
        }
        assert_eq!("10.0f".parse::<Arch>().unwrap().to_string(), "sm_100f");
        for text in ["", "sm_", "9", "9.00", "4090", "sm_90b"] {
            assert!(text.parse::<Arch>().is_err(), "{text}");
        }
    }
}
