//! A summary of the history of memory that launches read without a lock: one word for each 2 MiB of addresses.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const GRANULE_BITS: u32 = 21;
const LEAF_BITS: u32 = 14;
const ADDRESS_BITS: u32 = 48;
const OWNER_MASK: u32 = 0xff;
const ONE_FREED: u32 = OWNER_MASK + 1;

/// The owner of memory that every context may use.
pub(crate) const ANYONE: u8 = 1;
/// The owner of a granule that has had several.
const MIXED: u8 = 2;

/// The owner that stands for the context of this number. Contexts that share one are not told apart.
pub(crate) fn owner(number: u64) -> u8 {
    (number % 253) as u8 + 3
}

/// An owner in the low byte, and above it the number of freed allocations remembered there.
#[derive(Clone, Copy)]
pub(crate) struct Granule(u32);

impl Granule {
    /// No allocation has been here.
    #[inline]
    pub(crate) fn is_blank(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn has_frees(self) -> bool {
        self.0 >= ONE_FREED
    }

    pub(crate) fn without_frees(self) -> Self {
        Self(self.0 & OWNER_MASK)
    }

    /// Nothing here was freed, and `owner` may use all of it.
    #[inline]
    pub(crate) fn is_safe_for(self, owner: u8) -> bool {
        self.0 == owner.into() || self.0 == ANYONE.into()
    }
}

pub(crate) struct Shadow(Box<[OnceLock<Box<[AtomicU32]>>]>);

impl Default for Shadow {
    fn default() -> Self {
        Self((0..1 << (ADDRESS_BITS - GRANULE_BITS - LEAF_BITS)).map(|_| OnceLock::new()).collect())
    }
}

impl Shadow {
    #[inline]
    pub(crate) fn get(&self, address: u64) -> Granule {
        let index = (address >> GRANULE_BITS) as usize;
        let leaf = self.0.get(index >> LEAF_BITS).and_then(OnceLock::get);
        Granule(leaf.map_or(0, |leaf| leaf[index % (1 << LEAF_BITS)].load(Relaxed)))
    }

    /// Writers hold the history's lock, so a load and a store are enough.
    fn update(&self, base: u64, size: u64, change: impl Fn(u32, bool) -> u32) {
        let end = base.saturating_add(size.max(1)).min(1 << ADDRESS_BITS);
        for index in base >> GRANULE_BITS..end.div_ceil(1 << GRANULE_BITS) {
            let leaf = self.0[(index >> LEAF_BITS) as usize]
                .get_or_init(|| (0..1 << LEAF_BITS).map(|_| AtomicU32::new(0)).collect());
            let word = &leaf[index as usize % (1 << LEAF_BITS)];
            let whole = base <= index << GRANULE_BITS && (index + 1) << GRANULE_BITS <= end;
            word.store(change(word.load(Relaxed), whole), Relaxed);
        }
    }

    pub(crate) fn claim(&self, base: u64, size: u64, owner: u8) {
        self.update(base, size, |word, whole| {
            let alone = whole || [0, owner.into()].contains(&(word & OWNER_MASK));
            word & !OWNER_MASK | u32::from(if alone { owner } else { MIXED })
        });
    }

    pub(crate) fn add_freed(&self, base: u64, size: u64) {
        self.update(base, size, |word, _| word + ONE_FREED);
    }

    pub(crate) fn remove_freed(&self, base: u64, size: u64) {
        self.update(base, size, |word, _| word - ONE_FREED);
    }
}
