//! All that the layer knows in one process, and the file through which it reports.

use std::ffi::c_void;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::{Duration, SystemTime};

use crate::calls::Trackers;
use crate::driver::ask;
use crate::memory::Allocations;
use crate::objects::Objects;
use crate::report::{self, Hello, Incident, Mapping, Record, Settings, Shared, Site, Wire};
use crate::stack::{self, Sites};
use crate::table::{Table, lock};
use crate::thread::{self, Thread};
use crate::{os, python};

/// How many distinct incidents are remembered for counting their repeats.
const INCIDENTS_KEPT: usize = 1 << 16;

/// Null until the first call, and again in a forked child, which abandons its parent's state and locks.
static PROCESS: AtomicPtr<Process> = AtomicPtr::new(null_mut());
/// In a forked child, the state of the nearest ancestor that had initialised the driver.
static PARENT: AtomicPtr<Process> = AtomicPtr::new(null_mut());
/// Where the latest `fork` was called.
static FORK_SITE: AtomicPtr<Site> = AtomicPtr::new(null_mut());
static STARTING: AtomicBool = AtomicBool::new(false);
pub(crate) static OFF: AtomicBool = AtomicBool::new(false);

pub(crate) struct Process {
    pid: u32,
    layer: PathBuf,
    file: PathBuf,
    pub(crate) settings: Settings,
    pub(crate) shared: Mapping,
    pub(crate) allocations: Allocations,
    pub(crate) objects: Objects,
    pub(crate) trackers: Trackers,
    pub(crate) threads: Mutex<Vec<&'static Thread>>,
    /// Counts synchronisations; launches note the time.
    pub(crate) clock: AtomicU64,
    pub(crate) initialised: OnceLock<Arc<Site>>,
    sites: Sites,
    /// The number of each incident sent, by its key, and the last number. Held while writing to the file.
    sent: Mutex<(Table<u64>, u64)>,
}

fn existing(state: &AtomicPtr<Process>) -> Option<&'static Process> {
    // SAFETY: only leaked boxes are stored there.
    unsafe { state.load(Acquire).as_ref() }
}

impl Process {
    /// `None` once the layer is off.
    #[cold]
    pub(crate) fn get() -> Option<&'static Self> {
        while existing(&PROCESS).is_none() && !OFF.load(Relaxed) {
            if STARTING.swap(true, AcqRel) {
                std::thread::sleep(Duration::from_micros(100));
                continue;
            }
            match std::panic::catch_unwind(Self::start) {
                Ok(Ok(process)) => PROCESS.store(Box::leak(Box::new(process)), Release),
                // The run is over, and this process has outlived it.
                Ok(Err(error)) if error.kind() == io::ErrorKind::NotFound => OFF.store(true, Relaxed),
                Ok(Err(error)) => turn_off(&error.to_string()),
                Err(_) => turn_off("it could not start"),
            }
        }
        existing(&PROCESS).filter(|_| !OFF.load(Relaxed))
    }

    fn start() -> io::Result<Self> {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| {
            os::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
            // The layer has a standard library of its own, so this is not the program's hook.
            std::panic::set_hook(Box::new(|panic| turn_off(&panic.to_string().replace('\n', " "))));
        });
        thread::start()?;
        let own = stack::with_loader(|| os::locate(&[before_fork as *const () as u64]).pop().flatten());
        let layer = own.ok_or(io::ErrorKind::NotFound)?.path;
        let settings = fs::read(layer.with_file_name(report::SETTINGS_FILE))?;
        let settings = Settings::take(&mut &settings[..]).ok_or(io::ErrorKind::InvalidData)?;
        let (pid, time) =
            (std::process::id(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
        let file = layer.with_file_name(format!("{time}-{pid}.{}", report::REPORT_EXTENSION));
        let mut created = File::options().read(true).write(true).create_new(true).mode(0o600).open(&file)?;
        // Real zeros rather than a hole: writing to a mapped hole on a full disk ends the program.
        append(&mut created, &vec![0; size_of::<Shared>()])?;
        // SAFETY: only a leaked reference is stored there.
        let fork_site = unsafe { FORK_SITE.load(Acquire).as_ref().map(|site| clone_raw(site)) };
        let hello = Hello {
            name: fs::read_to_string("/proc/self/comm").unwrap_or_default().trim_end().to_owned(),
            rank: report::rank(),
            blocking: std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1"),
            driver: ask!(out => cuDriverGetVersion(out)).map_or(0, |version: i32| version as u32),
            forked: existing(&PARENT)
                .and_then(|parent| Some((parent.pid, (parent.initialised.get()?.clone(), fork_site?)))),
        };
        append(&mut created, &framed(&Record::Hello(hello)))?;
        Ok(Self {
            pid,
            layer,
            file,
            settings,
            shared: Mapping::new(&created)?,
            allocations: Allocations::default(),
            objects: Objects::default(),
            trackers: Trackers::default(),
            threads: Mutex::default(),
            clock: AtomicU64::new(1),
            initialised: OnceLock::new(),
            sites: Sites::default(),
            sent: Mutex::default(),
        })
    }

    pub(crate) fn here(&self, call: Option<cuvet_sys::Entry>) -> (Arc<Site>, u64) {
        self.sites.here(call, &self.layer)
    }

    /// The file is opened anew each time, since programs close descriptors that are not theirs.
    fn write(&self, record: &Record) -> io::Result<()> {
        append(&mut File::options().append(true).open(&self.file)?, &framed(record))
    }

    fn write_or_turn_off(&self, record: &Record) {
        match self.write(record) {
            Ok(()) => {}
            Err(error) => turn_off(&format!("it cannot write its report: {error}")),
        }
    }

    pub(crate) fn send(&self, record: &Record) {
        let _writing = lock(&self.sent);
        self.write_or_turn_off(record);
    }

    /// Counts one more repeat of an incident.
    pub(crate) fn repeat(&self, number: u64) {
        self.shared.repeats.get(number as usize).map(|count| count.fetch_add(1, Relaxed));
    }

    /// Sends an incident unless one with this key has been sent, and returns its number.
    pub(crate) fn report(&self, key: u64, describe: impl FnOnce() -> Incident) -> u64 {
        let repeat = |sent: &Table<u64>| sent.get(&key).copied().inspect(|&number| self.repeat(number));
        if let Some(number) = repeat(&lock(&self.sent).0) {
            return number;
        }
        let incident = describe();
        let (sent, last) = &mut *lock(&self.sent);
        if let Some(number) = repeat(sent) {
            return number;
        }
        if sent.len() >= INCIDENTS_KEPT {
            sent.clear();
        }
        *last += 1;
        sent.insert(key, *last);
        self.write_or_turn_off(&Record::Incident(Arc::new(Incident { number: *last, ..incident })));
        if self.settings.stop {
            self.await_verdict(*last);
        }
        *last
    }

    /// Only the supervisor knows whether an incident is a finding.
    fn await_verdict(&self, number: u64) {
        while self.shared.verdict.load(Acquire) / 2 < number && self.file.exists() && !OFF.load(Relaxed) {
            std::thread::sleep(Duration::from_micros(200));
        }
        if self.shared.verdict.load(Acquire) == number * 2 + 1 {
            let status = fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
            os::raise(if status.contains("TracerPid:\t0\n") { os::SIGSTOP } else { os::SIGTRAP });
        }
    }
}

/// # Safety
///
/// `site` must come from [`Arc::into_raw`], and that reference must still be held.
unsafe fn clone_raw(site: *const Site) -> Arc<Site> {
    // SAFETY: the caller vouches for it, and the count goes up for the reference that is returned.
    unsafe {
        Arc::increment_strong_count(site);
        Arc::from_raw(site)
    }
}

fn framed(record: &Record) -> Vec<u8> {
    report::Bytes(record.to_bytes()).to_bytes()
}

fn append(file: &mut File, bytes: &[u8]) -> io::Result<()> {
    if file.metadata()?.len() + bytes.len() as u64 > os::file_size_limit() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    file.write_all(bytes)
}

/// From now on every call goes straight to the driver.
pub(crate) fn turn_off(reason: &str) {
    if !OFF.swap(true, AcqRel) {
        match existing(&PROCESS) {
            Some(process) => {
                process.shared.off.store(process.write(&Record::Off(reason.into())).is_err(), Relaxed)
            }
            None => drop(writeln!(
                io::stderr(),
                "cuvet: checking is off in process {}: {reason}",
                std::process::id()
            )),
        }
    }
}

extern "C" fn before_fork() {
    if let Some(process) =
        existing(&PROCESS).filter(|it| it.initialised.get().is_some() && !OFF.load(Relaxed))
    {
        // Equal stacks share a site, so this leaks only a count.
        let site = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| process.here(None).0));
        FORK_SITE.store(site.map_or(null_mut(), |site| Arc::into_raw(site).cast_mut()), Release);
    }
    stack::before_fork();
    // Another thread may be looking for the interpreter; the child must not inherit that half done.
    python::python();
}

extern "C" fn after_fork_in_parent() {
    stack::after_fork(false);
}

extern "C" fn after_fork_in_child() {
    if existing(&PROCESS).is_some_and(|process| process.initialised.get().is_some()) {
        PARENT.store(PROCESS.load(Acquire), Release);
    }
    PROCESS.store(null_mut(), Release);
    STARTING.store(false, Release);
    stack::after_fork(true);
    thread::forget_current();
}

/// Runs after the program's exit handlers and static destructors, which may still free memory.
#[cfg_attr(carried, unsafe(link_section = ".fini_array"))]
#[used]
static AT_EXIT: extern "C" fn(*mut c_void) = {
    extern "C" fn at_exit(_: *mut c_void) {
        if let Some(process) = existing(&PROCESS).filter(|process| process.pid == std::process::id()) {
            process.shared.exited.store(true, Relaxed);
            if process.settings.leaks && !OFF.load(Relaxed) {
                process.send(&Record::Leaks(process.allocations.leaks()));
            }
        }
    }
    at_exit
};
