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
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cuvet_layer::report::{DRIVER_LINK, SETTINGS_FILE, Settings, Wire};
use cuvet_sys::DRIVER_FILE;
use object::elf::Sym64;
use object::{NativeEndian, Object, ObjectSection, ObjectSymbol};
use tempfile::TempDir;

use crate::symbols::map;

/// Empty on a target that cannot load shared libraries.
static LAYER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcuda.so.1"));
const PREFIX: &str = "cuvet-run-";
const UNVERSIONED_FILE: &str = "libcuda.so";

pub(crate) struct Folder {
    folder: TempDir,
    /// Tells later runs that this one is alive.
    lock: File,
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
        let layer = layer_for(driver)?;
        let others = ["XDG_RUNTIME_DIR", "HOME"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let parents = [env::temp_dir(), "/tmp".into(), "/dev/shm".into()].into_iter().chain(others);
        let parents = parents.filter_map(|parent| std::path::absolute(parent).ok());
        let mut cause = String::new();
        for parent in parents.filter(|parent| can_hold_libraries(parent)) {
            remove_abandoned(&parent);
            match Self::create_in(&parent, &layer, driver, settings) {
                Ok(folder) => return Ok(folder),
                Err(error) if cause.is_empty() => cause = format!(" ({}: {error})", parent.display()),
                Err(_) => {}
            }
        }
        Err(io::Error::other(format!("no temporary folder can hold the layer{cause}; set TMPDIR to one")))
    }

    fn create_in(parent: &Path, layer: &[u8], driver: &Path, settings: Settings) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
        let (lock, path) = (File::open(folder.path())?, folder.path());
        // Where the file system has no locks, no later run can take one either.
        let _ = lock.lock();
        fs::write(path.join(DRIVER_FILE), layer)?;
        symlink(DRIVER_FILE, path.join(UNVERSIONED_FILE))?;
        symlink(driver, path.join(DRIVER_LINK))?;
        fs::write(path.join(SETTINGS_FILE), settings.to_bytes())?;
        fs::write(path.join(HOST_FILE), host_name().unwrap_or_default())?;
        Ok(Self { folder, lock })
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

    /// A layer that finds no settings, or no report to write to, only forwards calls.
    pub(crate) fn turn_off(&self) {
        let needed = [DRIVER_FILE, UNVERSIONED_FILE, DRIVER_LINK, HOST_FILE];
        for entry in fs::read_dir(self.path()).into_iter().flatten().flatten() {
            if !needed.iter().any(|name| entry.file_name() == *name) {
                let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
            }
        }
    }

    /// Removes the folder. Processes that outlive the program still name the layer in `LD_PRELOAD`, and the loader
    /// would complain in all that they start, so for them it stays, turned off, until the last has ended.
    pub(crate) fn close(self) {
        const REMOVE_WHEN_UNUSED: &str =
            r#"sleep 1; while grep -qsF -- "$1" /proc/[0-9]*/maps; do sleep 5; done; rm -rf -- "$0""#;
        if !is_in_use(self.path(), start_time(Path::new("/proc/self"))) {
            return;
        }
        self.turn_off();
        let mut remover = Command::new("/bin/sh");
        remover.args(["-c", REMOVE_WHEN_UNUSED]).arg(self.path()).arg(mapped_name(self.path()));
        remover.current_dir("/").process_group(0);
        // It inherits the lock. If it cannot start, or is killed, a later run removes the folder.
        let _ = remover.stdin(self.lock).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let _ = self.folder.keep();
    }
}

/// How a process's list of mappings names the layer in this folder, whatever links lead there.
fn mapped_name(folder: &Path) -> PathBuf {
    Path::new(folder.file_name().unwrap_or_default()).join(DRIVER_FILE)
}

/// In clock ticks since the machine started.
fn start_time(process: &Path) -> Option<u64> {
    let status = fs::read(process.join("stat")).ok()?;
    String::from_utf8_lossy(&status).rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()
}

/// Whether a process that started at `since` or later has loaded this folder's layer.
fn is_in_use(folder: &Path, since: Option<u64>) -> bool {
    let name = mapped_name(folder);
    let names_it = |maps: Vec<u8>| String::from_utf8_lossy(&maps).contains(&*name.to_string_lossy());
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
    processes
        .filter(|process| start_time(process) >= since)
        .any(|process| fs::read(process.join("maps")).is_ok_and(names_it))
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
        let unlocked = || File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok());
        if ours && local() && unlocked() && !is_in_use(&entry.path(), None) {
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
