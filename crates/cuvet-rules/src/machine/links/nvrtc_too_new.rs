use super::{Links, Nvrtc, short};
use crate::compat::{Driver, Release};
use crate::phrase::listed_up_to;
use crate::{Finding, Location, Severity};

crate::rule! {
    /// NVRTC writes PTX that is newer than the driver can compile.
    ///
    /// A driver compiles PTX only up to its own CUDA version, minor number included. Code that takes PTX from a
    /// newer NVRTC gets error 222, `CUDA_ERROR_UNSUPPORTED_PTX_VERSION`. conda installs the newest toolkit of a
    /// major version unless it is pinned, so this is common there.
    ///
    /// Code that takes cubins from NVRTC, as PyTorch and CuPy do, works with any driver of the same major version;
    /// for it this is only a note.
    pub(in crate::machine) static NVRTC_TOO_NEW = Warning("nvrtc-too-new");
}

pub(super) fn check(Nvrtc { path, version }: &Nvrtc, links: &Links, driver: &Driver) -> Option<Finding> {
    let release = Release::at_least(*version);
    // CUDA 12.6 writes the PTX of 12.5.
    let needed = release.and_then(|release| Release::for_ptx(release.ptx));
    if needed.map_or(*version, |needed| needed.cuda) <= driver.cuda || driver.beyond_table {
        return None;
    }
    let users = listed_up_to(3, links.ptx_users.iter().map(|file| short(file)));
    let (severity, who) = if links.nvrtcs.iter().any(|other| other.version <= driver.cuda) {
        (Severity::Note, "another copy of NVRTC here fits; it depends on which is loaded".into())
    } else if version.major > driver.cuda.major {
        (Severity::Warning, "its cubins do not load either, since the major versions differ".into())
    } else if !users.is_empty() {
        (Severity::Warning, format!("PTX is all that {users} can take from it"))
    } else if links.has_cubin_users {
        (Severity::Note, "its cubins do load, and the code here can use those".into())
    } else {
        (Severity::Warning, "only code that takes cubins from it works".into())
    };
    let cuda = driver.cuda;
    Some(
        NVRTC_TOO_NEW
            .finding(format!("NVRTC {version} is newer than {driver}"))
            .with_severity(severity)
            .at(Location::file(path))
            .note("loading its PTX gives error 222, CUDA_ERROR_UNSUPPORTED_PTX_VERSION")
            .note(who)
            .help(format!("pin NVRTC to {cuda} or older (conda: `cuda-version={cuda}`)"))
            .help(format!("or update to {}", Release::driver_phrase(needed))),
    )
}
