//! The private folder of a run: the layer, a link to the real driver, the settings and the reports.

use std::collections::HashSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io;
use std::mem::{MaybeUninit, offset_of};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use cuvet_layer::report::{DRIVER_LINK, SETTINGS_FILE, Settings, Wire};
use cuvet_sys::DRIVER_FILE;
use object::elf::Sym64;
use object::{NativeEndian, Object, ObjectSection, ObjectSymbol};
use tempfile::TempDir;

use crate::symbols::map;

/// Empty on a target that cannot load shared libraries.
static LAYER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcuda.so.1"));
const PREFIX: &str = "cuvet-run-";

pub(crate) struct Folder {
    folder: TempDir,
    /// Tells later runs that this one is alive.
    _lock: File,
}

/// The driver that the program would load. Inside another run, that is the one behind that run's layer.
pub(crate) fn real_driver() -> Option<PathBuf> {
    let found = cuvet_host::real_libcuda()?;
    fs::read_link(found.with_file_name(DRIVER_LINK)).ok().or(Some(found))
}

impl Folder {
    pub(crate) fn create(driver: &Path, settings: Settings) -> io::Result<Self> {
        if LAYER.is_empty() {
            return Err(io::Error::other("this build has no layer, which needs 64-bit Linux with glibc"));
        }
        let others = ["XDG_RUNTIME_DIR", "HOME"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let mut parents = [env::temp_dir(), "/tmp".into(), "/dev/shm".into()].into_iter().chain(others);
        let folder = parents
            .find_map(|parent| {
                let parent = std::path::absolute(parent).ok().filter(|parent| can_hold_libraries(parent))?;
                remove_abandoned(&parent);
                tempfile::Builder::new()
                    .prefix(PREFIX)
                    .permissions(Permissions::from_mode(0o700))
                    .tempdir_in(parent)
                    .ok()
            })
            .ok_or_else(|| {
                io::Error::other("no temporary folder is writable and may hold programs; set TMPDIR to one")
            })?;
        let (lock, path) = (File::open(folder.path())?, folder.path());
        // Where the file system has no locks, no later run can take one either.
        let _ = lock.lock();
        fs::write(path.join(DRIVER_FILE), layer_for(driver)?)?;
        symlink(DRIVER_FILE, path.join("libcuda.so"))?;
        symlink(driver, path.join(DRIVER_LINK))?;
        fs::write(path.join(SETTINGS_FILE), settings.to_bytes())?;
        fs::write(path.join(HOST_FILE), host_name().unwrap_or_default())?;
        Ok(Self { folder, _lock: lock })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The search path serves `dlopen("libcuda.so")`; preloading also serves a program whose `RPATH` names the driver's
    /// folder, and a child that replaces the search path.
    pub(crate) fn inject(&self, command: &mut Command) {
        let joined = |name: &str, first: &OsStr| {
            let mut value = OsString::from(first);
            if let Some(rest) = env::var_os(name).filter(|rest| !rest.is_empty()) {
                value.extend([OsStr::new(":"), &rest]);
            }
            value
        };
        command.env("LD_LIBRARY_PATH", joined("LD_LIBRARY_PATH", self.path().as_os_str()));
        command.env("LD_PRELOAD", joined("LD_PRELOAD", self.path().join(DRIVER_FILE).as_os_str()));
        // AddressSanitizer refuses to start unless its own library comes first.
        command.env("ASAN_OPTIONS", joined("ASAN_OPTIONS", OsStr::new("verify_asan_link_order=0")));
    }
}

/// The loader splits its variables at these characters, and cannot map code from a `noexec` mount.
fn can_hold_libraries(parent: &Path) -> bool {
    let mut status = MaybeUninit::<libc::statvfs>::uninit();
    !parent.as_os_str().as_bytes().iter().any(|byte| b" :;$".contains(byte))
        // SAFETY: the descriptor is open, and the result is read only after the call has filled it.
        && File::open(parent).is_ok_and(|folder| unsafe {
            libc::fstatvfs(folder.as_raw_fd(), status.as_mut_ptr()) == 0 && status.assume_init().f_flag & libc::ST_NOEXEC == 0
        })
}

/// Removes this user's folders of runs that were killed before they could do so themselves.
fn remove_abandoned(parent: &Path) {
    // SAFETY: the call has no arguments and cannot fail.
    let user = unsafe { libc::geteuid() };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let ours = entry.file_name().as_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == user)
            && entry.path().join(DRIVER_LINK).is_symlink();
        // A folder that other machines share may belong to a run whose lock this machine cannot see.
        let local = || fs::read(entry.path().join(HOST_FILE)).is_ok_and(|host| Some(host) == host_name());
        if ours && local() && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

const HOST_FILE: &str = "host";

fn host_name() -> Option<Vec<u8>> {
    fs::read("/proc/sys/kernel/hostname").ok()
}

/// The layer, less the exports that this driver lacks: programs test for features with `dlsym`.
fn layer_for(driver: &Path) -> io::Result<Vec<u8>> {
    let damaged =
        |error: object::Error| io::Error::other(format!("cannot read {}: {error}", driver.display()));
    let driver = map(driver)?;
    let driver = object::File::parse(&*driver).map_err(damaged)?;
    let exported: HashSet<_> = driver
        .dynamic_symbols()
        .filter(|symbol| symbol.is_definition())
        .filter_map(|symbol| symbol.name().ok())
        .collect();
    let mut bytes = LAYER.to_vec();
    let layer = object::File::parse(LAYER).map_err(io::Error::other)?;
    let table = layer.section_by_name(".dynsym").and_then(|table| table.file_range());
    let (start, _) = table.ok_or_else(|| io::Error::other("the layer has no symbols"))?;
    for symbol in layer.dynamic_symbols().filter(|symbol| symbol.is_definition()) {
        if symbol.name().is_ok_and(|name| name.starts_with("cu") && !exported.contains(name)) {
            // The loader passes over a symbol whose value is zero.
            type Symbol = Sym64<NativeEndian>;
            let value =
                start as usize + symbol.index().0 * size_of::<Symbol>() + offset_of!(Symbol, st_value);
            bytes[value..value + 8].fill(0);
        }
    }
    Ok(bytes)
}
