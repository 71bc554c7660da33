//! What the layer knows about each thread. A record outlives its thread and passes to a later one.

use std::ffi::{c_char, c_void};
use std::io;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use crate::calls::launch::Launches;
use crate::os;
use crate::process::{OFF, Process};
use crate::report::{Site, Slot};
use crate::table::lock;

/// Holds each thread's record. Not a `thread_local!`: exit handlers call the driver after its destructors have run,
/// and before glibc 2.39 each use of one is slow once another library with such variables has been loaded.
static KEY: OnceLock<u32> = OnceLock::new();

/// Called before any thread attaches. A forked child keeps its parent's key.
pub(crate) fn start() -> io::Result<()> {
    if KEY.get().is_some() {
        return Ok(());
    }
    let mut key = 0;
    // SAFETY: the output is valid, and the layer is never unloaded, so `detach` stays callable.
    match unsafe { os::pthread_key_create(&mut key, detach) } {
        0 => KEY.set(key).or(Ok(())),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

#[repr(align(128))]
pub(crate) struct Thread {
    pub(crate) process: &'static Process,
    pub(crate) slot: &'static Slot,
    pub(crate) in_use: AtomicBool,
    /// The handle of its current context.
    pub(crate) context: AtomicU64,
    /// Where it last changed from one context to another, and how often it has.
    pub(crate) switched: Mutex<Option<Arc<Site>>>,
    pub(crate) switches: AtomicU32,
    /// The time at which the last finished synchronisation of its own default stream began.
    pub(crate) synchronised: AtomicU64,
    /// Other threads take this only after a fault.
    pub(crate) launches: Mutex<Launches>,
    /// The driver's latest log line, and the call that it belongs to.
    pub(crate) log: Mutex<Option<(u32, String)>>,
}

impl Thread {
    /// `None` once the layer is off.
    #[inline]
    pub(crate) fn current() -> Option<&'static Self> {
        if OFF.load(Relaxed) { None } else { Self::attached().or_else(Self::attach) }
    }

    /// `None` until this thread's first call has been handled.
    #[inline(always)]
    pub(crate) fn attached() -> Option<&'static Self> {
        // SAFETY: only leaked records are stored under the key.
        unsafe { os::pthread_getspecific(*KEY.get()?).cast::<Self>().as_ref() }
    }

    #[cold]
    fn attach() -> Option<&'static Self> {
        let process = Process::get()?;
        let mut threads = lock(&process.threads);
        let thread =
            threads.iter().copied().find(|thread| !thread.in_use.swap(true, AcqRel)).unwrap_or_else(|| {
                let slots = &process.shared.slots;
                let thread = Box::leak(Box::new(Self {
                    process,
                    slot: &slots[threads.len() % slots.len()],
                    in_use: true.into(),
                    context: 0.into(),
                    switched: Mutex::default(),
                    switches: 0.into(),
                    synchronised: 0.into(),
                    launches: Mutex::default(),
                    log: Mutex::default(),
                }));
                threads.push(thread);
                thread
            });
        thread.slot.thread.store(os::thread_id(), Relaxed);
        os::pthread_setspecific(*KEY.get()?, std::ptr::from_ref(thread).cast());
        Some(thread)
    }

    pub(crate) fn id(&self) -> u32 {
        self.slot.thread.load(Relaxed)
    }
}

extern "C" fn detach(thread: *mut c_void) {
    // SAFETY: only leaked records are stored under the key.
    if let Some(thread) = unsafe { thread.cast::<Thread>().as_ref() } {
        thread.context.store(0, Relaxed);
        thread.switches.store(0, Relaxed);
        *lock(&thread.switched) = None;
        thread.in_use.store(false, Release);
    }
}

pub(crate) fn forget_current() {
    KEY.get().map(|&key| os::pthread_setspecific(key, std::ptr::null()));
}

/// The driver calls this on the thread whose call is failing. Lines about the layer's own questions are dropped.
pub(crate) unsafe extern "system" fn receive_log(
    _: *mut c_void,
    _level: u32,
    message: *mut c_char,
    length: usize,
) {
    if let Some(thread) = Thread::attached()
        && let call @ 1.. = thread.slot.call.load(Relaxed)
        && !message.is_null()
    {
        // SAFETY: the driver passes a message of this length.
        let line = String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(message.cast(), length) });
        let line = line.trim_end_matches(['\0', '\n']);
        // The last line of a failing call only repeats its code.
        if !line.starts_with("Returning ") {
            *lock(&thread.log) = Some((call, line.to_owned()));
        }
    }
}
