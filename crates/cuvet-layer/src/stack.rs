//! Takes the calling thread's stack. Equal stacks share one [`Site`].

use std::collections::HashSet;
use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cuvet_sys::Entry;

use crate::os;
use crate::python::python;
use crate::report::{Frame, Site};
use crate::table::{Table, lock, mix};

const MOST_FRAMES: usize = 36;
const SITES_KEPT: usize = 1 << 12;

// The unwinder only passes the vector on.
#[allow(improper_ctypes)]
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, &mut Vec<u64>) -> c_int,
        data: &mut Vec<u64>,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
}

fn return_addresses() -> Vec<u64> {
    extern "C" fn visit(context: *mut c_void, addresses: &mut Vec<u64>) -> c_int {
        // SAFETY: the unwinder passed this context.
        addresses.push(unsafe { _Unwind_GetIP(context) } as u64);
        const END_OF_STACK: c_int = 5;
        if addresses.len() < MOST_FRAMES { 0 } else { END_OF_STACK }
    }
    let mut addresses = Vec::with_capacity(MOST_FRAMES);
    // SAFETY: `visit` has the signature that the unwinder calls.
    unsafe { _Unwind_Backtrace(visit, &mut addresses) };
    addresses
}

/// Walking a stack takes a lock of the loader's, which a forked child would find taken for ever. So `fork` waits
/// for the walks under way, and new ones wait for `fork`; neither waits long.
static WALKING: AtomicU32 = AtomicU32::new(0);
static FORKING: AtomicBool = AtomicBool::new(false);

fn wait_until(done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < Duration::from_secs(1) {
        std::thread::sleep(Duration::from_micros(50));
    }
}

pub(crate) fn before_fork() {
    FORKING.store(true, SeqCst);
    wait_until(|| WALKING.load(SeqCst) == 0);
}

pub(crate) fn after_fork(in_child: bool) {
    if in_child {
        WALKING.store(0, SeqCst);
    }
    FORKING.store(false, SeqCst);
}

/// Runs code that may take the loader's lock.
pub(crate) fn with_loader<T>(work: impl FnOnce() -> T) -> T {
    WALKING.fetch_add(1, SeqCst);
    if FORKING.load(SeqCst) {
        WALKING.fetch_sub(1, SeqCst);
        wait_until(|| !FORKING.load(SeqCst));
        WALKING.fetch_add(1, SeqCst);
    }
    let result = work();
    WALKING.fetch_sub(1, SeqCst);
    result
}

#[derive(Default)]
pub(crate) struct Sites {
    by_hash: Mutex<Table<Arc<Site>>>,
    libraries: Mutex<HashSet<Arc<PathBuf>>>,
}

impl Sites {
    /// The present place and its hash. Frames in the file `own`, which is the layer, are left out.
    pub(crate) fn here(&self, call: Option<Entry>, own: &PathBuf) -> (Arc<Site>, u64) {
        let addresses = with_loader(return_addresses);
        let positions = python().map(|python| python.positions()).unwrap_or_default();
        let words =
            addresses.iter().copied().chain(positions.iter().flat_map(|&(code, offset)| [code, offset]));
        let hash = words.fold(call.map_or(0, |call| call as u64 + 1), mix);
        if let Some(site) = lock(&self.by_hash).get(&hash) {
            return (site.clone(), hash);
        }
        // Addresses become places in files now, since a library may be gone by the time that they are needed.
        let located = with_loader(|| os::locate(&addresses));
        let mut libraries = lock(&self.libraries);
        let frames = located.into_iter().flatten().filter(|found| found.path != *own).map(|found| {
            let library = libraries.get(&found.path).cloned().unwrap_or_else(|| Arc::new(found.path));
            libraries.insert(library.clone());
            Frame { library, address: found.address }
        });
        let frames = frames.collect();
        drop(libraries);
        let python = positions.into_iter().filter_map(|position| python()?.frame(position)).collect();
        let mut by_hash = lock(&self.by_hash);
        if by_hash.len() >= SITES_KEPT {
            by_hash.clear();
            lock(&self.libraries).clear();
        }
        (by_hash.entry(hash).or_insert_with(|| Arc::new(Site { call, frames, python })).clone(), hash)
    }
}
