//! glibc's `ld.so.cache`.

use std::collections::HashMap;
use std::ffi::CStr;
use std::path::PathBuf;

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER: usize = 48;
const ENTRY: usize = 24;

/// The paths that the cache gives for each name, best first.
pub(super) fn parse(bytes: &[u8]) -> HashMap<String, Vec<PathBuf>> {
    let mut libraries = HashMap::<_, Vec<_>>::new();
    // Before glibc 2.32 a table in an older format comes first.
    let Some(start) = memchr::memmem::find(bytes, MAGIC) else { return libraries };
    let cache = &bytes[start..];
    let word = |bytes: &[u8], at| Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    let string = |at: usize| CStr::from_bytes_until_nul(cache.get(at..)?).ok()?.to_str().ok();
    let entries = cache.get(HEADER..).unwrap_or_default().chunks_exact(ENTRY);
    for entry in entries.take(word(cache, MAGIC.len()).unwrap_or(0)) {
        let for_some_processors = entry[16..] != [0; 8];
        let [name, path] = [4, 8].map(|at| word(entry, at).and_then(string));
        if let (Some(name), Some(path), false) = (name, path, for_some_processors) {
            libraries.entry(name.to_owned()).or_default().push(PathBuf::from(path));
        }
    }
    libraries
}
