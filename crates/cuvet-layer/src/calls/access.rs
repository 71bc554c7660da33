//! Copies and memsets of every shape, and questions about pointers.

use cuvet_sys::*;

use super::{Call, fault};
use crate::os;
use crate::report::{Access, Allocation, Detail, Memory, Purpose, Side};

/// The bytes from the first to the last that a call touches on one side.
#[derive(Clone, Copy)]
pub(super) struct Span {
    purpose: Purpose,
    side: Side,
    pub(super) address: u64,
    length: u64,
    rows: Option<(u64, u64)>,
}

impl Span {
    fn flat(purpose: Purpose, side: Side, address: u64, length: u64) -> Self {
        Self { purpose, side, address, length, rows: None }
    }

    /// `rows` rows of `width` bytes, `pitch` apart, the first of them `skip` bytes from `address`.
    fn pitched(self, skip: u64, width: u64, pitch: u64, rows: u64) -> Self {
        let length = rows.saturating_sub(1).saturating_mul(pitch).saturating_add(width).saturating_add(skip);
        let length = if width == 0 || rows == 0 { 0 } else { length };
        Self { length, rows: (rows > 1).then_some((width, pitch)), ..self }
    }

    fn describe(self, call: &Call) -> Access {
        let Self { purpose, side, address, length, rows } = self;
        let mut pointer = call.describe(address);
        // Mappings that follow one another are one range to the driver.
        let mapped = |found: &Allocation| found.kind == Memory::Mapped && found.ended.is_none();
        if let Some(first) = pointer.allocation.as_mut().filter(|found| mapped(found)) {
            while let Some(next) = call.process.allocations.recorded(first.end()).filter(mapped) {
                first.size += next.size;
            }
        }
        Access { purpose, side, pointer, length, rows }
    }

    /// Whether the history alone shows this to be wrong.
    fn is_wrong(self, call: &Call) -> bool {
        if self.length == 0 || call.process.allocations.is_plausible(self.address, self.length) {
            return false;
        }
        call.describe(self.address).allocation.is_some_and(|found| match found.kind {
            Memory::Reserved => false,
            _ if found.ended.is_some() => true,
            // A copy may run on into the next mapping, or into host memory that is not registered.
            kind => !matches!(kind, Memory::Mapped | Memory::Registered | Memory::Ipc),
        })
    }
}

/// One side of a copy that a struct describes; `None` for an array.
fn side(purpose: Purpose, kind: u32, host: *const c_void, device: u64) -> Option<Span> {
    match kind {
        CU_MEMORYTYPE_HOST => Some(Span::flat(purpose, Side::Host, host as u64, 0)),
        CU_MEMORYTYPE_DEVICE => Some(Span::flat(purpose, Side::Device, device, 0)),
        CU_MEMORYTYPE_UNIFIED => Some(Span::flat(purpose, Side::Either, device, 0)),
        _ => None,
    }
}

pub(super) fn spans_3d(copy: &CUDA_MEMCPY3D) -> [Option<Span>; 2] {
    let shaped = |span: Span, sizes: [usize; 5]| {
        let [x, y, z, pitch, height] = sizes.map(|size| size as u64);
        let skip = z.saturating_mul(height).saturating_add(y).saturating_mul(pitch).saturating_add(x);
        let rows = (copy.Depth as u64).checked_sub(1).filter(|_| copy.Height > 0);
        let rows = rows.map_or(0, |slices| slices.saturating_mul(height).saturating_add(copy.Height as u64));
        span.pitched(skip, copy.WidthInBytes as u64, pitch, rows)
    };
    [
        side(Purpose::Destination, copy.dstMemoryType, copy.dstHost, copy.dstDevice).map(|span| {
            shaped(span, [copy.dstXInBytes, copy.dstY, copy.dstZ, copy.dstPitch, copy.dstHeight])
        }),
        side(Purpose::Source, copy.srcMemoryType, copy.srcHost, copy.srcDevice).map(|span| {
            shaped(span, [copy.srcXInBytes, copy.srcY, copy.srcZ, copy.srcPitch, copy.srcHeight])
        }),
    ]
}

fn spans_2d(copy: &CUDA_MEMCPY2D) -> [Option<Span>; 2] {
    macro_rules! as_3d {
        ($($field:ident)*) => { CUDA_MEMCPY3D { $($field: copy.$field,)* Depth: 1, ..Default::default() } };
    }
    spans_3d(&as_3d!(srcXInBytes srcY srcMemoryType srcHost srcDevice srcPitch dstXInBytes dstY dstMemoryType
        dstHost dstDevice dstPitch WidthInBytes Height))
}

fn spans(call: &Call) -> Vec<Span> {
    let (name, args) = (call.entry.name(), call.args);
    let pair = if let Some(copy @ 1..) = call.named(&["copy"]) {
        // SAFETY: the driver reads the same struct. That of a peer copy has its contexts where this has spare fields.
        unsafe {
            if name.contains("2D") { spans_2d(&*(copy as *const _)) } else { spans_3d(&*(copy as *const _)) }
        }
    } else if name == Entry::cuMemcpyBatchAsync.name()
        && args[..3].iter().all(|&array| os::is_readable(array))
    {
        // SAFETY: the driver reads as many of each array.
        let item = |array: usize, index| unsafe { (args[array] as *const u64).add(index).read() };
        let sides = |index| {
            [Purpose::Destination, Purpose::Source].into_iter().enumerate().map(move |(array, purpose)| {
                Span::flat(purpose, Side::Either, item(array, index), item(2, index))
            })
        };
        return (0..args[3] as usize).flat_map(sides).collect();
    } else if let Some(kind) = name.strip_prefix("cuMemsetD") {
        let element = match kind.trim_start_matches("2D").as_bytes()[0] {
            b'8' => 1,
            b'1' => 2,
            _ => 4,
        };
        let span = Span::flat(Purpose::Destination, Side::Device, args[0], args[2].saturating_mul(element));
        [
            Some(if kind.starts_with("2D") {
                span.pitched(0, args[3].saturating_mul(element), args[1], args[4])
            } else {
                span
            }),
            None,
        ]
    } else if let Some(length) = call.named(&["bytes", "size", "count"]) {
        let one = |purpose, names: [&str; 3]| {
            let mut sides = names.into_iter().zip([Side::Device, Side::Host, Side::Either]);
            sides.find_map(|(name, side)| Some(Span::flat(purpose, side, call.named(&[name])?, length)))
        };
        [
            one(Purpose::Destination, ["dst_device", "dst_host", "dst"])
                .filter(|_| name.starts_with("cuMemcpy")),
            one(Purpose::Source, ["src_device", "src_host", "src"]).or_else(|| {
                Some(Span::flat(Purpose::Other, Side::Either, call.named(&["dev_ptr"])?, length))
            }),
        ]
    } else {
        [None; 2]
    };
    pair.into_iter().flatten().collect()
}

pub(super) fn access(call: &mut Call) {
    let spans = spans(call);
    let describe = |call: &mut Call| Detail::Accesses(spans.iter().map(|span| span.describe(call)).collect());
    // The driver accepts some of these, and crashes on others.
    if !call.reported && spans.iter().any(|span| span.is_wrong(call)) {
        call.report(0, describe);
    }
    // A plain copy to the host returns only when the default stream has drained.
    let drains = call.entry.ordinary() == Entry::cuMemcpyDtoH_v2 && call.args[2] > 0;
    let began = drains.then(|| fault::tick(call.process));
    if !call.forward() {
        call.failed(0, describe);
    } else if let Some(began) = began {
        fault::stream_finished(call, call.stream(), began);
    }
}

pub(super) fn single(call: &Call, purpose: Purpose, address: u64, length: u64) -> Detail {
    Detail::Accesses(vec![Span::flat(purpose, Side::Either, address, length).describe(call)])
}

/// Reports a call that failed on one pointer.
pub(super) fn refused(call: &mut Call, purpose: Purpose, address: u64, length: u64) {
    // One line may be given pointers that are wrong in different ways.
    let key =
        call.process.allocations.recorded(address).map_or(0, |found| 1 + u64::from(found.ended.is_some()));
    call.failed(key, |call| single(call, purpose, address, length));
}

pub(super) fn ask(call: &mut Call, at: usize) {
    if !call.forward() {
        refused(call, Purpose::Other, call.args[at], 0);
    }
}
