//! The length of an image that is known only by its address, as `cuModuleLoadData` is given it.

use crate::bytes::Fields;
use crate::{cubin, fatbin};

/// What the first bytes of an image say about its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// It has this many bytes.
    Known(u64),
    /// It has at least this many bytes: ask again with them.
    AtLeast(u64),
    /// It is the runtime's wrapper; the fatbin lies at this address.
    Wrapped(u64),
    /// It is text, and ends at its first zero byte.
    Text,
}

/// Start with no bytes and follow [`Length::AtLeast`]: that never reads past the end of a valid image.
pub fn image_length(start: &[u8]) -> Length {
    const WRAPPER: &[u8] = b"\xb1\x43\x62\x46";
    let field = |length: fn(u64) -> Length| start.u64_at(8).map_or(Length::AtLeast(16), length);
    match start.get(..4) {
        None if !start.contains(&0) => Length::AtLeast(start.len() as u64 + 1),
        Some(WRAPPER) => field(Length::Wrapped),
        Some(magic) if fatbin::SIGNATURE.starts_with(magic) => {
            field(|size| Length::Known(size.saturating_add(fatbin::HEADER_SIZE)))
        }
        Some(magic) if cubin::SIGNATURE.starts_with(magic) => match cubin::length(start) {
            _ if start.len() < cubin::HEADER_SIZE => Length::AtLeast(cubin::HEADER_SIZE as u64),
            Some(length) if start.u16_at(60) == Some(0) && length > start.len() as u64 => {
                Length::AtLeast(length)
            }
            length => Length::Known(length.unwrap_or(cubin::HEADER_SIZE as u64)),
        },
        _ => Length::Text,
    }
}
