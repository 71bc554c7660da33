//! Unpacks many images on every core, within one budget of memory.

use std::cell::RefCell;
use std::sync::{Condvar, Mutex, PoisonError};

use cuvet_image::{Codec, Error, Image};
use rayon::prelude::*;

/// The bytes that all threads together may hold in large images, or one image that is larger still.
const BUDGET: u64 = 96 << 20;
/// The bytes that all threads together keep between images, since fresh pages cost as much as unpacking.
const KEPT: usize = 48 << 20;
/// From this size, glibc gives freed memory back to the system instead of keeping it for each thread.
const MAPPED: usize = 32 << 20;

static IN_USE: Mutex<u64> = Mutex::new(0);
static RETURNED: Condvar = Condvar::new();
/// The buffer of the last large image, for the next.
static SPARE: Mutex<Vec<u8>> = Mutex::new(Vec::new());

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// A share of the budget and a buffer, given back when dropped.
struct Share(u64, Vec<u8>);

impl Share {
    fn wait_for(size: u64) -> Self {
        let size = size.min(BUDGET);
        let in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        *RETURNED
            .wait_while(in_use, |in_use| *in_use + size > BUDGET)
            .unwrap_or_else(PoisonError::into_inner) += size;
        Self(size, std::mem::take(&mut SPARE.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let buffer = std::mem::take(&mut self.1);
        *SPARE.lock().unwrap_or_else(PoisonError::into_inner) =
            if buffer.capacity() <= KEPT { buffer } else { Vec::new() };
        *IN_USE.lock().unwrap_or_else(PoisonError::into_inner) -= self.0;
        RETURNED.notify_all();
    }
}

/// Gives `read` each image's position in `images` and its unpacked bytes; results keep that order. `read` must not
/// use the thread pool, because it runs while a share of the budget is held.
pub(crate) fn unpack_each<T: Send>(
    images: &[&Image<'_>],
    read: impl Fn(usize, &[u8]) -> Result<T, Error> + Sync,
) -> Vec<Result<T, Error>> {
    let kept = KEPT / rayon::current_num_threads();
    let positions: Vec<usize> = (0..images.len()).collect();
    // The members of a group are unpacked once, together.
    let groups: Vec<&[usize]> =
        positions.chunk_by(|one, other| images[*one].packed.is(&images[*other].packed)).collect();
    let results = groups.par_iter().with_max_len(4).flat_map_iter(|group| {
        let first = images[group[0]];
        let large = first.packed.codec != Codec::None && first.packed.size > kept as u64;
        let mut share = large.then(|| Share::wait_for(first.packed.size));
        BUFFER.with_borrow_mut(|buffer| {
            let (buffer, room) = share.as_mut().map_or((buffer, kept), |share| (&mut share.1, MAPPED));
            // Growing by steps would leave holes. Pages cost nothing until used, and unpacking reports a lack of them.
            let _ = buffer.try_reserve_exact(room.saturating_sub(buffer.len()));
            let unpacked = first.unpack_stored(buffer);
            let read = |position: &usize| read(*position, images[*position].within(unpacked.clone()?)?);
            group.iter().map(read).collect::<Vec<_>>()
        })
    });
    results.collect()
}
