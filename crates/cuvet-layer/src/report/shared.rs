//! The start of each process's report file, which both the layer and the supervisor map. It outlives a crash.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use cuvet_sys::Entry;

use crate::os;

const NAME_BYTES: u64 = 1 << 19;
const LENGTH_BITS: u32 = 13;

/// What one thread is doing. Processors fetch cache lines in pairs, which no two threads may share.
#[repr(C, align(128))]
pub struct Slot {
    /// The call in flight, as its index plus one.
    pub(crate) call: AtomicU32,
    pub thread: AtomicU32,
    /// The handle of the kernel being launched, for [`Shared::name`].
    pub kernel: AtomicU64,
    pub launches: AtomicU64,
}

impl Slot {
    pub fn call(&self) -> Option<Entry> {
        Entry::ALL.get((self.call.load(Relaxed) as usize).checked_sub(1)?).copied()
    }
}

/// All zeros at first. Length-prefixed records follow it in the file.
#[repr(C)]
pub struct Shared {
    /// `cuInit` was called.
    pub initialised: AtomicBool,
    /// The process ran its exit handlers.
    pub exited: AtomicBool,
    /// The layer turned itself off and could not write why.
    pub off: AtomicBool,
    /// For `--break`: twice the number of the last incident judged, plus one if the process should stop.
    pub verdict: AtomicU64,
    pub slots: [Slot; 1024],
    /// How often the incident of each number has happened again.
    pub repeats: [AtomicU64; 8192],
    kernels_written: AtomicU64,
    /// The handles of the latest kernels, each with the place and the length of its name.
    kernels: [[AtomicU64; 2]; 8192],
    names_written: AtomicU64,
    names: [AtomicU8; NAME_BYTES as usize],
}

impl Shared {
    /// Keeps a kernel's name until newer ones overwrite it.
    pub(crate) fn add_name(&self, handle: u64, name: &str) {
        let name = &name.as_bytes()[..name.len().min((1 << LENGTH_BITS) - 1)];
        let start = self.names_written.fetch_add(name.len() as u64, Relaxed);
        for (at, &byte) in (start..).zip(name) {
            self.names[(at % NAME_BYTES) as usize].store(byte, Relaxed);
        }
        let kernel = &self.kernels[self.kernels_written.fetch_add(1, Relaxed) as usize % self.kernels.len()];
        kernel[0].store(handle, Relaxed);
        kernel[1].store(start << LENGTH_BITS | name.len() as u64, Relaxed);
    }

    /// The name of the latest kernel that had this handle.
    pub fn name(&self, handle: u64) -> Option<String> {
        let named = self.kernels.iter().filter(|kernel| kernel[0].load(Relaxed) == handle);
        let reference = named.map(|kernel| kernel[1].load(Relaxed)).max()?;
        let (start, length) = (reference >> LENGTH_BITS, reference % (1 << LENGTH_BITS));
        let kept = length > 0 && self.names_written.load(Relaxed) <= start + NAME_BYTES;
        let bytes = (start..start + length).map(|at| self.names[(at % NAME_BYTES) as usize].load(Relaxed));
        String::from_utf8(kept.then(|| bytes.collect())?).ok()
    }
}

/// A [`Shared`] mapped from a file.
pub struct Mapping(NonNull<Shared>);

// SAFETY: `Shared` is made of atomics alone.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Fails if the file is not yet long enough.
    pub fn new(file: &File) -> io::Result<Self> {
        if file.metadata()?.len() < size_of::<Shared>() as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let address = unsafe {
            os::mmap(
                std::ptr::null_mut(),
                size_of::<Shared>(),
                os::READ_WRITE,
                os::MAP_SHARED,
                file.as_raw_fd(),
                0,
            )
        };
        NonNull::new(address.cast())
            .filter(|_| address as isize != -1)
            .map(Self)
            .ok_or_else(io::Error::last_os_error)
    }
}

impl Deref for Mapping {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        // SAFETY: the mapping is page-aligned, long enough and lives as long as `self`; only these atomics write it.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and no reference to it is left.
        unsafe { os::munmap(self.0.as_ptr().cast(), size_of::<Shared>()) };
    }
}
