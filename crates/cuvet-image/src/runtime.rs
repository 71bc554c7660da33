//! Which CUDA runtime a host file needs.

use std::collections::BTreeSet;
use std::fmt;

use memchr::memmem;
use object::{Object, ObjectSection, SectionKind};
use serde::Serialize;

use crate::Version;
use crate::bytes::Fields;
use crate::linkage::{HostFile, Linkage};

/// The CUDA runtime that a program or library uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Runtime {
    /// How it is linked.
    pub linkage: RuntimeLinkage,
    /// Its major version. A static runtime has no version string, so this can be unknown.
    pub major: Option<u16>,
    /// Its minor version, which only a static runtime shows.
    pub minor: Option<u16>,
}

/// How the runtime is linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeLinkage {
    /// It is part of the file.
    Static,
    /// It is a shared library or DLL.
    Dynamic,
}

/// `cudaRuntimeGetVersion` as compiled for x86-64: the code before the version, and after it. Other libraries'
/// version functions differ by a byte, so these are matched whole.
const VERSION_CODE: [(&[u8], &[u8]); 2] = [
    (b"\x48\x85\xff\x74\x0b\xc7\x07", b"\x31\xc0\xc3"),
    (b"\x48\x85\xc9\x75\x06\xb8\x01\x00\x00\x00\xc3\xc7\x01", b""),
];

impl Runtime {
    /// The runtime that an ELF or Windows file links, if any.
    pub fn of(file: &[u8]) -> Option<Self> {
        let dynamic = |major| Self { linkage: RuntimeLinkage::Dynamic, major: Some(major), minor: None };
        if let Some(major) = Linkage::read(file)?.needed.iter().find_map(|name| major_of_library(name)) {
            return Some(dynamic(major));
        }
        let object = object::File::parse(file).ok()?;
        let constants = HostFile::parse(file)?.constants();
        let mentions = |text: &str| memmem::find(constants, text.as_bytes()).is_some();
        if object.format() == object::BinaryFormat::Pe && mentions("nvcudart_hybrid64.dll") {
            return Some(dynamic(13));
        }
        let error_text = "CUDA driver version is insufficient for CUDA runtime version\0";
        if !(mentions(error_text) && (mentions("libcuda.so.1\0") || mentions("nvcuda.dll\0"))) {
            return None;
        }
        let code = object.sections().filter(|section| section.kind() == SectionKind::Text);
        let versions: BTreeSet<Version> =
            code.filter_map(|section| section.data().ok()).flat_map(versions_in).collect();
        let agreed = |part: fn(&Version) -> u16| {
            versions.first().map(part).filter(|first| versions.iter().all(|version| part(version) == *first))
        };
        Some(Self { linkage: RuntimeLinkage::Static, major: agreed(|v| v.major), minor: agreed(|v| v.minor) })
    }
}

/// The 12 of `libcudart.so.12`, `libcudart-c3a75b33.so.12.4.127` and `cudart64_12.dll`; the 11 of `cudart64_110.dll`.
fn major_of_library(name: &str) -> Option<u16> {
    let name = name.to_ascii_lowercase();
    match name.strip_prefix("cudart64_") {
        Some(rest) => {
            rest.split(['.', '-']).next()?.parse().ok().map(|n: u16| if n >= 50 { n / 10 } else { n })
        }
        None => name.strip_prefix("libcudart")?.split_once(".so.")?.1.split('.').next()?.parse().ok(),
    }
}

fn versions_in(code: &[u8]) -> impl Iterator<Item = Version> {
    VERSION_CODE.into_iter().flat_map(move |(before, after)| {
        memmem::find_iter(code, before).filter_map(move |start| {
            let rest = &code[start + before.len()..];
            let number = rest.u32_at(0)?;
            let plausible = (9000..30_000).contains(&number) && number % 10 == 0 && number % 1000 < 200;
            (plausible && rest[4..].starts_with(after)).then(|| Version::from_cuda_number(number))
        })
    })
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let linkage = if self.linkage == RuntimeLinkage::Static { "static" } else { "dynamic" };
        match (self.major, self.minor) {
            (Some(major), Some(minor)) => write!(f, "{linkage} CUDA {major}.{minor} runtime"),
            (Some(major), None) => write!(f, "{linkage} CUDA {major} runtime"),
            _ => write!(f, "{linkage} CUDA runtime of unknown version"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn library_names_give_the_major_version() {
        for (name, major) in [
            ("libcudart.so.11.0", Some(11)),
            ("libcudart-c3a75b33.so.12.4.127", Some(12)),
            ("CUDART64_110.DLL", Some(11)),
            ("cudart64_13.dll", Some(13)),
            ("libcudart.so", None),
            ("libcuda.so.1", None),
        ] {
            assert_eq!(major_of_library(name), major, "{name}");
        }
    }
}
