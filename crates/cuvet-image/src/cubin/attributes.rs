//! The records of `.nv.info` sections.

use crate::bytes::Fields;
use crate::{Kernel, Param};

const MAX_THREADS: u8 = 0x05;
const REQUIRED_THREADS: u8 = 0x10;
pub(super) const MIN_STACK_SIZE: u8 = 0x12;
const PARAM: u8 = 0x17;
pub(super) const REGISTERS: u8 = 0x2f;
const CLUSTER: u8 = 0x3d;
/// Replaces [`PARAM`] once a kernel's parameters exceed 4,352 bytes.
const LARGE_PARAM: u8 = 0x45;

pub(super) struct Record<'a> {
    pub(super) id: u8,
    pub(super) value: u16,
    pub(super) data: &'a [u8],
}

/// The records of a section, up to the first that is cut short.
pub(super) fn records(mut bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    const FORMAT_WITH_DATA: u8 = 4;
    std::iter::from_fn(move || {
        let ([format, id, low, high], rest) = bytes.split_first_chunk()?;
        let value = u16::from_le_bytes([*low, *high]);
        let data;
        (data, bytes) = rest.split_at_checked(if *format == FORMAT_WITH_DATA { value.into() } else { 0 })?;
        Some(Record { id: *id, value, data })
    })
}

/// Fills in what a kernel's own section says of it.
pub(super) fn describe(kernel: &mut Kernel, section: &[u8]) {
    let mut params = Vec::new();
    for Record { id, data, .. } in records(section) {
        let shape = || Some([data.u32_at(0)?, data.u32_at(4)?, data.u32_at(8)?]);
        match id {
            PARAM | LARGE_PARAM => params.extend(param(id, data)),
            MAX_THREADS => kernel.max_threads = shape(),
            REQUIRED_THREADS => kernel.required_threads = shape(),
            CLUSTER => kernel.cluster = shape(),
            _ => {}
        }
    }
    params.sort_unstable_by_key(|(ordinal, _)| *ordinal);
    kernel.params = params.iter().map(|(_, param)| *param).collect();
}

fn param(id: u8, data: &[u8]) -> Option<(u16, Param)> {
    let word = data.u32_at(8)?;
    let (size, pointer_space) =
        if id == PARAM { (word >> 18, (word >> 8) & 0xf) } else { (word & 0xffff, word >> 24) };
    Some((data.u16_at(4)?, Param { offset: data.u16_at(6)?.into(), size, pointer: pointer_space != 0 }))
}
