//! Facts about which copy of a library is loaded.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a copy of a library is a candidate for loading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// `LD_PRELOAD` or `/etc/ld.so.preload` names it.
    Preload,
    /// It is in a `DT_RPATH` folder.
    Rpath,
    /// It is in an `LD_LIBRARY_PATH` folder.
    LdLibraryPath,
    /// It is in a `DT_RUNPATH` folder.
    Runpath,
    /// `ld.so.cache` lists it.
    LdSoCache,
    /// It is in one of the loader's own folders.
    DefaultFolder,
    /// It is asked for by its path.
    Named,
    /// It lies beside the file that imports it.
    Beside,
    /// It is in a `PATH` folder.
    Path,
    /// It is among the examined files, where the loader does not look; a package can load it by its path.
    Package,
    /// It is installed where the loader does not look.
    #[default]
    #[serde(other)]
    Elsewhere,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Preload => "by LD_PRELOAD",
            Self::Rpath => "by RPATH",
            Self::LdLibraryPath => "by LD_LIBRARY_PATH",
            Self::Runpath => "by RUNPATH",
            Self::LdSoCache => "by ld.so.cache",
            Self::DefaultFolder => "in a system folder",
            Self::Named => "by its path",
            Self::Beside => "beside its user",
            Self::Path => "by PATH",
            Self::Package => "if its package loads it",
            Self::Elsewhere => "off the search path",
        })
    }
}

/// What a file with a library's name really is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CopyKind {
    /// A toolkit's stand-in for the linker.
    Stub,
    /// A libcuda from a `cuda-compat` package.
    Compat,
    /// The libcuda that Windows provides to WSL.
    Wsl,
    /// Empty, cut short, or no library at all.
    Broken,
    /// The library itself.
    #[default]
    #[serde(other)]
    Ordinary,
}

/// One copy of a library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LibraryCopy {
    /// The path by which it is found.
    pub path: String,
    /// Why it is found.
    pub reason: Reason,
    /// Its version, as far as its name or content tells.
    pub version: Option<String>,
    /// What it is.
    pub kind: CopyKind,
}

impl LibraryCopy {
    /// The folder that holds it.
    pub fn folder(&self) -> &str {
        self.path.rsplit_once(['/', '\\']).map_or(".", |(folder, _)| folder)
    }

    /// How to stop the loader from picking this copy.
    pub(crate) fn removal(&self) -> String {
        let folder = self.folder();
        match self.reason {
            Reason::Preload => format!("take {} out of LD_PRELOAD", self.path),
            Reason::LdLibraryPath => format!("remove {folder} from LD_LIBRARY_PATH"),
            Reason::Path => format!("remove {folder} from PATH"),
            Reason::Rpath | Reason::Runpath => {
                format!("link again without {folder} in the run path (-rpath), or take it out with patchelf")
            }
            Reason::LdSoCache => {
                format!("remove {folder} from /etc/ld.so.conf and /etc/ld.so.conf.d, then run ldconfig")
            }
            _ => format!("move {} out of the loader's way", self.path),
        }
    }
}

impl fmt::Display for LibraryCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            CopyKind::Stub => Some("a stub"),
            CopyKind::Compat => Some("cuda-compat"),
            CopyKind::Wsl => Some("WSL"),
            CopyKind::Broken => Some("not a library"),
            CopyKind::Ordinary => None,
        };
        write!(f, "{} (", self.path)?;
        for detail in [self.version.as_deref(), kind].into_iter().flatten() {
            write!(f, "{detail}, ")?;
        }
        write!(f, "{})", self.reason)
    }
}

/// The outcome of the search for one library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resolution {
    /// The name that is asked for.
    pub name: String,
    /// A file that asks for it.
    pub needed_by: Option<String>,
    /// The copy that is loaded.
    pub loaded: Option<LibraryCopy>,
    /// The other copies, in the order in which they would be found.
    pub shadowed: Vec<LibraryCopy>,
}
