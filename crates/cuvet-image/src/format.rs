//! Telling files apart by their content.

use std::fmt;

use object::FileKind;

use crate::bytes::Fields;
use crate::{cubin, fatbin, ptx};

/// What a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A bare fatbin.
    Fatbin,
    /// A bare cubin.
    Cubin,
    /// PTX text.
    Ptx,
    /// An ELF program, shared library or object.
    Elf,
    /// A Windows program or DLL.
    Pe,
    /// A Windows object.
    Coff,
    /// A static library.
    Archive,
    /// A wheel or another zip file.
    Zip,
    /// Anything else.
    Other,
}

impl Format {
    /// The format that `bytes` starts like. A file that is cut short keeps its format.
    pub fn of(bytes: &[u8]) -> Self {
        let starts = |prefix: &[u8]| bytes.starts_with(prefix);
        match FileKind::parse(bytes) {
            _ if starts(&fatbin::SIGNATURE[..4]) => Self::Fatbin,
            _ if cubin::is_cubin(bytes) => Self::Cubin,
            _ if starts(b"\x7fELF") => Self::Elf,
            _ if starts(b"!<arch>\n") || starts(b"!<thin>\n") => Self::Archive,
            _ if starts(b"PK\x03\x04") || starts(b"PK\x05\x06") => Self::Zip,
            _ if starts(b"MZ\x90\0") => Self::Pe,
            Ok(FileKind::Pe32 | FileKind::Pe64) => Self::Pe,
            Ok(FileKind::CoffBig) => Self::Coff,
            // Two bytes are a weak signature, so also require what every object has: no optional header.
            Ok(FileKind::Coff) if bytes.u16_at(16) == Some(0) => Self::Coff,
            _ if ptx::is_ptx(bytes) => Self::Ptx,
            _ => Self::Other,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fatbin => "fatbin",
            Self::Cubin => "cubin",
            Self::Ptx => "PTX",
            Self::Elf => "ELF",
            Self::Pe => "PE",
            Self::Coff => "COFF",
            Self::Archive => "archive",
            Self::Zip => "zip",
            Self::Other => "data",
        })
    }
}
