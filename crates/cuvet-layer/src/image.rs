//! Keeps the image of a module, so that the supervisor can later say what it holds.

use std::ffi::CStr;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::os;
use crate::report::{Bytes, Image};

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const FATBIN_MAGIC: u32 = 0xba55_ed50;
const ELF_MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");

/// The most that is copied of one image that loaded, of all such, and of one that did not load.
const ONE_KEPT: u64 = 8 << 20;
const ALL_KEPT: u64 = 32 << 20;
pub(crate) const ONE_REFUSED: u64 = 256 << 20;

static BYTES_KEPT: AtomicU64 = AtomicU64::new(0);

/// The image of a module that is loaded.
#[derive(Debug)]
pub(crate) struct Kept(std::sync::Mutex<Option<Arc<Image>>>);

fn copied_bytes(image: &Image) -> u64 {
    if let Image::Copied(bytes) = image { bytes.0.len() as u64 } else { 0 }
}

impl Kept {
    pub(crate) fn new(read: impl FnOnce(u64) -> Option<Image>) -> Option<Arc<Self>> {
        let image = read(ONE_KEPT.min(ALL_KEPT.saturating_sub(BYTES_KEPT.load(Relaxed))))?;
        BYTES_KEPT.fetch_add(copied_bytes(&image), Relaxed);
        Some(Arc::new(Self(Some(Arc::new(image)).into())))
    }

    pub(crate) fn get(&self) -> Option<Arc<Image>> {
        crate::table::lock(&self.0).clone()
    }

    /// The module is unloaded, though its record may stay for long.
    pub(crate) fn release(&self) {
        if let Some(image) = crate::table::lock(&self.0).take() {
            BYTES_KEPT.fetch_sub(copied_bytes(&image), Relaxed);
        }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.release();
    }
}

pub(crate) fn from_file(path: &Path, limit: u64) -> Option<Image> {
    // Reading a pipe a second time would take bytes from the program, or wait for ever.
    std::fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= limit)?;
    let mut bytes = Vec::new();
    std::fs::File::open(path).ok()?.take(limit).read_to_end(&mut bytes).ok()?;
    Some(Image::Copied(Bytes(bytes)))
}

fn peek<T: Copy>(address: u64) -> Option<T> {
    let readable =
        os::is_readable(address) && os::is_readable(address.checked_add(size_of::<T>() as u64 - 1)?);
    // SAFETY: both ends are readable, and `T` is an integer.
    readable.then(|| unsafe { (address as *const T).read_unaligned() })
}

/// The image that a program passed by its address alone.
pub(crate) fn from_memory(mut address: u64, limit: u64) -> Option<Image> {
    if peek(address) == Some(WRAPPER_MAGIC) {
        address = peek(address + 8)?;
    }
    if let Some(Some(os::InFile { path, offset: Some(offset), .. })) = os::locate(&[address]).pop() {
        return Some(Image::InFile((Arc::new(path), offset)));
    }
    let table_end = |offset, size, count| {
        let bytes = u64::from(peek::<u16>(address + size)?) * u64::from(peek::<u16>(address + count)?);
        peek::<u64>(address + offset)?.checked_add(bytes)
    };
    let length = match peek(address)? {
        FATBIN_MAGIC => peek::<u64>(address + 8)?.checked_add(peek::<u16>(address + 6)?.into())?,
        // A cubin ends with its program or section headers.
        ELF_MAGIC => table_end(32, 54, 56)?.max(table_end(40, 58, 60)?),
        // SAFETY: the driver has just read this as text, up to its terminator.
        _ => unsafe { CStr::from_ptr(address as _) }.count_bytes() as u64,
    };
    // A damaged header may claim more than there is.
    let whole = length <= limit
        && (address..address + length + 4095)
            .step_by(4096)
            .all(|page| os::is_readable(page.min(address + length - 1)));
    whole.then(|| {
        // SAFETY: every page of it is readable.

        Image::Copied(Bytes(unsafe { std::slice::from_raw_parts(address as _, length as usize) }.to_vec()))
    })
}
