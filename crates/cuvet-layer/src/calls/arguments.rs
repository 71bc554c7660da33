//! Reading a launch's arguments and finding the bad pointers among them.

use std::ffi::c_void;
use std::ops::RangeInclusive;
use std::sync::Arc;

use cuvet_sys::{CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE};

use super::Call;
use crate::report::{Argument, Memory, Object};
use crate::table::lock;

/// Where the host's heap, stacks and mappings lie. Most pairs of small numbers in a struct fall below.
pub(super) const HOST_ADDRESSES: RangeInclusive<u64> = 1 << 44..=(1 << 48) - 1;
pub(super) const EVERY_FIELD: RangeInclusive<u64> = 0..=u64::MAX;

/// Eight aligned bytes of the arguments.
#[derive(Clone, Copy, Debug)]
pub(super) struct Word {
    pub(super) index: u16,
    /// The offset within a larger argument.
    pub(super) field: Option<u16>,
    pub(super) value: u64,
}

/// The arguments as the program passed them.
#[derive(Clone, Copy)]
pub(super) enum Arguments {
    /// A pointer to each.
    List(*const *const u8),
    /// One buffer and its size.
    Packed(*const u8, u64),
}

impl Arguments {
    /// # Safety
    ///
    /// The driver must have read these as `kernelParams` and `extra`.
    #[inline]
    pub(super) unsafe fn new(list: u64, mut extra: *const *mut c_void) -> Option<Self> {
        if list != 0 {
            return Some(Self::List(list as _));
        }
        let (mut buffer, mut size) = (None, None);
        // SAFETY: `extra` is a list of keys and values that ends at a null key.
        unsafe {
            while !extra.is_null() && !(*extra).is_null() {
                match *extra {
                    key if key == CU_LAUNCH_PARAM_BUFFER_POINTER => buffer = Some(*extra.add(1)),
                    key if key == CU_LAUNCH_PARAM_BUFFER_SIZE => {
                        size = (*extra.add(1)).cast::<u64>().as_ref().copied()
                    }
                    _ => return None,
                }
                extra = extra.add(2);
            }
        }
        Some(Self::Packed(buffer.filter(|buffer| !buffer.is_null())?.cast(), size?))
    }

    /// The arguments of four and eight bytes, as numbers.
    ///
    /// # Safety
    ///
    /// As for [`Self::for_each_word`].
    pub(super) unsafe fn numbers(self, params: &[(u32, u32)]) -> Vec<u64> {
        let number = |(index, &(offset, size)): (usize, &(u32, u32))| {
            // SAFETY: the caller vouches for the arguments, and each is read by its own size.
            unsafe {
                let start = self.start(index, offset, size)?;
                match size {
                    4 => Some(start.cast::<u32>().read_unaligned().into()),
                    8 => Some(start.cast::<u64>().read_unaligned()),
                    _ => None,
                }
            }
        };
        params.iter().enumerate().filter_map(number).collect()
    }

    /// Where an argument lies, unless a short buffer ends before it.
    ///
    /// # Safety
    ///
    /// As for [`Self::for_each_word`].
    #[inline(always)]
    unsafe fn start(self, index: usize, offset: u32, size: u32) -> Option<*const u8> {
        // SAFETY: a list has an entry for each parameter, and the offset lies within the buffer.
        unsafe {
            match self {
                Self::List(list) => Some(*list.add(index)),
                Self::Packed(buffer, length) => {
                    (u64::from(offset + size) <= length).then(|| buffer.add(offset as usize))
                }
            }
        }
    }

    /// Visits each argument of eight bytes, and each word of a larger one whose value lies in `fields`.
    ///
    /// # Safety
    ///
    /// The driver must have accepted these arguments for a kernel whose parameters have these offsets and sizes.
    #[inline(always)]
    pub(super) unsafe fn for_each_word(
        self,
        params: &[(u32, u32)],
        fields: RangeInclusive<u64>,
        mut visit: impl FnMut(Word),
    ) {
        let (low, span) = (*fields.start(), fields.end() - fields.start());
        for (index, &(offset, size)) in params.iter().enumerate() {
            if size < 8 || offset % 8 != 0 {
                continue;
            }
            // SAFETY: the driver has just read each argument whole, and a short buffer is not read past its end.
            unsafe {
                let Some(start) = self.start(index, offset, size) else { return };
                let index = index as u16;
                if size == 8 {
                    visit(Word { index, field: None, value: start.cast::<u64>().read_unaligned() });
                    continue;
                }
                // Libraries pass structs of kilobytes. A branch on each word would be mispredicted too often.
                let (words, read) =
                    (size as usize / 8, |word| start.cast::<u64>().add(word).read_unaligned());
                for first in (0..words).step_by(64) {
                    let wanted = |word| u64::from(read(word).wrapping_sub(low) <= span);
                    let mut bits =
                        (first..words.min(first + 64)).rfold(0, |bits, word| bits << 1 | wanted(word));
                    while bits != 0 {
                        let word = first + bits.trailing_zeros() as usize;
                        visit(Word { index, field: Some(word as u16 * 8), value: read(word) });
                        bits &= bits - 1;
                    }
                }
            }
        }
    }
}

/// What is wrong with a word, or may be.
pub(super) enum Verdict {
    Fine,
    /// Freed, or another context's.
    Bad(Argument),
    /// In no memory that the GPU is known to have: a number, or a pointer to the host or to nothing.
    Unknown(Argument),
}

pub(super) fn examine(call: &Call, context: Option<&Arc<Object>>, word: Word) -> Verdict {
    let pointer = call.describe(word.value);
    let foreign = pointer.allocation.as_ref().zip(context).is_some_and(|(found, current)| {
        let other = |owner: &Arc<Object>| {
            // A green context shares the memory of its device's primary one.
            let green = owner.device.is_none() || current.device.is_none();
            owner.handle != current.handle && !green && !lock(&current.local.0.peers).contains(&owner.handle)
        };
        found.kind == Memory::Device && found.ended.is_none() && found.context.as_ref().is_some_and(other)
    });
    let state = pointer.allocation.as_ref().map(|found| (found.ended.is_some(), found.kind));
    let unseen = pointer.unseen;
    let argument = Argument {
        index: word.index.into(),
        field: word.field.map(u32::from),
        pointer,
        foreign,
        after_range: false,
    };
    match state {
        Some((ended, _)) if ended || foreign => Verdict::Bad(argument),
        Some((_, Memory::Reserved)) => Verdict::Unknown(argument),
        None if !unseen => Verdict::Unknown(argument),
        _ => Verdict::Fine,
    }
}

/// Whether this argument may be the end of a range that the word before it starts, though a freed allocation begins
/// there. One of the launch's `numbers` that counts the freed elements shows two buffers side by side instead.
pub(super) fn ends_a_range(argument: &Argument, words: &[Word], numbers: &[u64]) -> bool {
    let (pointer, place) = (&argument.pointer, (argument.index, argument.field));
    let Some(below) = pointer.below.as_ref().filter(|below| below.end() == pointer.address) else {
        return false;
    };
    let at = words.iter().position(|word| (word.index.into(), word.field.map(u32::from)) == place);
    let before = at.and_then(|at| words.get(at.checked_sub(1)?));
    let size = pointer.allocation.as_ref().map_or(0, |freed| freed.size);
    let counts = |number: &u64| (0..5).any(|shift| number.checked_mul(1 << shift) == Some(size));
    before.is_some_and(|word| (below.base..=below.end()).contains(&word.value)) && !numbers.iter().any(counts)
}
