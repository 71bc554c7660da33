//! Little-endian fields at offsets that a file chose.

pub(crate) trait Fields {
    /// `length` bytes from `offset`, if they are all there.
    fn range(&self, offset: u64, length: u64) -> Option<&[u8]>;

    fn u16_at(&self, offset: u64) -> Option<u16> {
        Some(u16::from_le_bytes(self.range(offset, 2)?.try_into().ok()?))
    }

    fn u32_at(&self, offset: u64) -> Option<u32> {
        Some(u32::from_le_bytes(self.range(offset, 4)?.try_into().ok()?))
    }

    fn u64_at(&self, offset: u64) -> Option<u64> {
        Some(u64::from_le_bytes(self.range(offset, 8)?.try_into().ok()?))
    }
}

impl Fields for [u8] {
    fn range(&self, offset: u64, length: u64) -> Option<&[u8]> {
        self.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(length).ok()?)
    }
}
