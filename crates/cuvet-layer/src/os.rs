//! The C library's functions that the layer needs, on 64-bit Linux.

use std::ffi::{CStr, OsStr, c_char, c_int, c_long, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub(crate) const READ_WRITE: c_int = 3;
pub(crate) const MAP_SHARED: c_int = 1;
pub(crate) const RTLD_LAZY: c_int = 1;
pub(crate) const SIGTRAP: c_int = 5;
pub(crate) const SIGSTOP: c_int = 19;
const RLIMIT_FSIZE: c_int = 1;
const EINVAL: i32 = 22;
const PT_LOAD: u32 = 1;
const PF_W: u32 = 2;
const SYS_GETTID: c_long = if cfg!(target_arch = "x86_64") { 186 } else { 178 };
const SYS_SIGPROCMASK: c_long = if cfg!(target_arch = "x86_64") { 14 } else { 135 };

#[repr(C)]
struct ProgramHeader {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    physical_address: u64,
    file_size: u64,
    memory_size: u64,
    alignment: u64,
}

#[repr(C)]
struct LoadedFile {
    bias: u64,
    name: *const c_char,
    headers: *const ProgramHeader,
    header_count: u16,
}

type Handler = extern "C" fn();

unsafe extern "C" {
    pub(crate) fn mmap(
        at: *mut c_void,
        length: usize,
        access: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut c_void;
    pub(crate) fn munmap(at: *mut c_void, length: usize) -> c_int;
    pub(crate) fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    pub(crate) fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    pub(crate) fn pthread_key_create(key: *mut u32, destroy: extern "C" fn(*mut c_void)) -> c_int;
    pub(crate) safe fn pthread_getspecific(key: u32) -> *mut c_void;
    pub(crate) safe fn pthread_setspecific(key: u32, value: *const c_void) -> c_int;
    pub(crate) safe fn pthread_atfork(prepare: Handler, parent: Handler, child: Handler) -> c_int;
    pub(crate) safe fn raise(signal: c_int) -> c_int;
    safe fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
    fn dl_iterate_phdr(
        visit: extern "C" fn(&LoadedFile, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
}

pub(crate) fn thread_id() -> u32 {
    // SAFETY: the call takes no arguments and cannot fail.
    unsafe { syscall(SYS_GETTID) as u32 }
}

/// Writing past this size would end the program with a signal.
pub(crate) fn file_size_limit() -> u64 {
    let mut limits = [u64::MAX; 2];
    getrlimit(RLIMIT_FSIZE, &mut limits);
    limits[0]
}

/// Whether this process can read the byte at `address`.
pub(crate) fn is_readable(address: u64) -> bool {
    // SAFETY: the kernel reads the mask before it refuses the operation -1, so nothing changes, and the error
    // tells whether the read worked. Unlike reading another process's memory, every sandbox allows this call.
    address >= 8
        && unsafe { syscall(SYS_SIGPROCMASK, -1 as c_long, address & !7, 0 as c_long, 8 as c_long) } == -1
        && io::Error::last_os_error().raw_os_error() == Some(EINVAL)
}

/// The text at `address`, which a caller of the driver passed as a string.
pub(crate) fn c_string(address: u64) -> Option<String> {
    c_path(address).map(|path| path.to_string_lossy().into_owned())
}

pub(crate) fn c_path(address: u64) -> Option<PathBuf> {
    // SAFETY: it is readable, and the driver reads it up to its terminator too.
    is_readable(address).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(address as _) }.to_bytes()).into())
}

/// An address within a loaded file.
pub(crate) struct InFile {
    pub(crate) path: PathBuf,
    /// As the file's symbols count.
    pub(crate) address: u64,
    /// Where the bytes lie in the file, if the program cannot have changed them.
    pub(crate) offset: Option<u64>,
}

/// Finds the loaded file that holds each address.
pub(crate) fn locate(addresses: &[u64]) -> Vec<Option<InFile>> {
    type Search<'a> = (&'a [u64], Vec<Option<InFile>>);

    extern "C" fn visit(file: &LoadedFile, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: `search` is the value below, and the loader describes its own headers and names truly.
        let ((addresses, found), headers, name) = unsafe {
            let headers = std::slice::from_raw_parts(file.headers, file.header_count.into());
            (&mut *search.cast::<Search>(), headers, CStr::from_ptr(file.name).to_bytes())
        };
        for header in headers.iter().filter(|header| header.kind == PT_LOAD) {
            for (address, found) in addresses.iter().zip(found.iter_mut()) {
                let within = address.wrapping_sub(file.bias).wrapping_sub(header.address);
                if within < header.memory_size {
                    *found = Some(InFile {
                        path: OsStr::from_bytes(name).into(),
                        address: header.address + within,
                        offset: (header.flags & PF_W == 0).then_some(header.offset + within),
                    });
                }
            }
        }
        0
    }

    let mut search: Search = (addresses, addresses.iter().map(|_| None).collect());
    // SAFETY: `visit` expects exactly this value, which outlives the call.
    unsafe { dl_iterate_phdr(visit, (&raw mut search).cast()) };
    let mut program = None;
    for found in search.1.iter_mut().flatten() {
        if found.path.as_os_str().is_empty() {
            found.path = program.get_or_insert_with(|| std::env::current_exe().unwrap_or_default()).clone();
        } else if let Ok(path) = std::path::absolute(&found.path) {
            found.path = path;
        }
    }
    search.1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readable_memory_is_told_from_the_rest() {
        let local = 0u8;
        assert!(is_readable(&raw const local as u64));
        assert!([0, 7, 256, 0x5c_a1ab_1e00, u64::MAX].into_iter().all(|address| !is_readable(address)));
    }
}
