//! Allocating and freeing, and the quarantine.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};

use cuvet_sys::{CUresult, Entry};

use super::{Call, access, context};
use crate::driver::{self, driver};
use crate::report::{Allocation, Detail, Ending, Memory, Object, Purpose};
use crate::table::lock;

pub(super) fn allocate(call: &mut Call, mut kind: Memory) {
    let trackers = &call.process.trackers;
    if !call.forward() && call.status == Some(CUresult::OUT_OF_MEMORY) && trackers.quarantine.shrink_to(0) {
        call.status = None;
    }
    let args = call.args;
    let asked = match call.entry.ordinary() {
        Entry::cuMemAllocPitch_v2 => args[2].saturating_mul(args[3]),
        Entry::cuMemPoolImportPointer => 0,
        _ if kind == Memory::Ipc => 0,
        _ => args[1],
    };
    if !call.forward() {
        return match kind {
            Memory::Registered | Memory::Mapped => access::refused(call, Purpose::Other, args[0], asked),
            _ => call.failed(0, |_| Detail::Allocation((asked, driver::free_and_total_memory()))),
        };
    }
    let base = if matches!(kind, Memory::Registered | Memory::Mapped) { args[0] } else { call.output(0) };
    let size = match call.entry {
        Entry::cuMemAllocPitch_v2 => call.output(1).saturating_mul(args[3]),
        _ if asked == 0 => driver::allocation_size(base).unwrap_or(0),
        _ => asked,
    };
    if base == 0 || size == 0 {
        return;
    }
    if kind == Memory::StreamOrdered && trackers.captures.covers(call.stream()) {
        kind = Memory::Graph;
    }
    let outlives_context =
        matches!(kind, Memory::StreamOrdered | Memory::Graph | Memory::Reserved | Memory::Mapped);
    let context = if outlives_context { None } else { context::working(call.process) };
    let made = call.site();
    call.process.allocations.add(Allocation {
        base,
        size,
        kind,
        name: None,
        made,
        context,
        ended: None,
        freed_on: None,
    });
}

pub(super) fn free(call: &mut Call) {
    use Memory::*;
    let (process, base, entry) = (call.process, call.args[0], call.entry.ordinary());
    if base == 0 {
        return;
    }
    let (kinds, size): (&[Memory], _) = match entry {
        Entry::cuMemFreeHost => (&[Pinned], 1),
        Entry::cuMemHostUnregister => (&[Registered], 1),
        Entry::cuMemUnmap => (&[Mapped], call.args[1]),
        Entry::cuMemAddressFree => (&[Reserved], 1),
        // The driver counts how often an IPC handle is open, so only it knows whether this close is the last.
        Entry::cuIpcCloseMemHandle => (&[], 0),
        _ => (&[Device, Managed, StreamOrdered, Graph], 1),
    };
    let ending = Ending { with: None, site: call.site() };
    let stream = call.plan.stream.map(|_| call.stream());
    let retired = process.allocations.retire((base, size), kinds, &ending, stream);
    let quarantine = &process.trackers.quarantine;
    match &retired[..] {
        [allocation] if entry == Entry::cuMemFree_v2 && Quarantine::takes(call, allocation) => {
            // The real free would wait for the device, and programs rely on that.
            // SAFETY: the call has no arguments.
            call.status = Some(
                unsafe { driver().table.cuCtxSynchronize() }
                    .map_or_else(|it| it.code(), |()| CUresult::SUCCESS),
            );
            if call.succeeded() {
                quarantine.add(allocation.clone());
                quarantine.shrink_to(process.settings.quarantine);
            }
        }
        // The driver would accept this second free, since it has not seen the first.
        [] if quarantine.holds(base) => call.status = Some(CUresult::INVALID_VALUE),
        // It need not notice a second free in stream order either.
        [] if kinds.contains(&StreamOrdered)
            && process.allocations.recorded(base).is_some_and(|it| it.freed_on.is_some()) =>
        {
            call.report(0, |call| access::single(call, Purpose::Free, base, 0));
        }
        _ => {}
    }
    if !call.forward() {
        retired.into_iter().for_each(|allocation| process.allocations.add(allocation));
        access::refused(call, Purpose::Free, base, 0);
    } else if retired.is_empty()
        && entry != Entry::cuMemAddressFree
        && driver::allocation_size(base).is_none()
    {
        // The driver accepted a free of another kind than the layer expected, or closed an IPC handle for good.
        process.allocations.retire((base, 1), &[Ipc, Device, Managed, Pinned], &ending, None);
    }
}

#[derive(Default)]
struct Held {
    /// Oldest first.
    queue: VecDeque<Allocation>,
    bases: BTreeSet<u64>,
    bytes: u64,
}

/// Frees that the driver has not been told about, so that it cannot hand their addresses out again.
#[derive(Default)]
pub(super) struct Quarantine(Mutex<Held>);

impl Quarantine {
    fn takes(call: &Call, allocation: &Allocation) -> bool {
        let in_current = |context: &Arc<Object>| context.handle == driver::current_context();
        allocation.size <= call.process.settings.quarantine
            && matches!(allocation.kind, Memory::Device | Memory::Managed)
            && !call.process.trackers.captures.any()
            && allocation.context.as_ref().is_some_and(in_current)
    }

    pub(super) fn holds(&self, base: u64) -> bool {
        lock(&self.0).bases.contains(&base)
    }

    fn add(&self, allocation: Allocation) {
        let held = &mut *lock(&self.0);
        held.bytes += allocation.size;
        held.bases.insert(allocation.base);
        held.queue.push_back(allocation);
    }

    /// Really frees the oldest until at most `limit` bytes are held, and tells whether there were any.
    fn shrink_to(&self, limit: u64) -> bool {
        let next = || {
            let held = &mut *lock(&self.0);
            let oldest = (held.bytes > limit).then(|| held.queue.pop_front())??;
            held.bytes -= oldest.size;
            held.bases.remove(&oldest.base);
            Some(oldest.base)
        };
        let mut any = false;
        while let Some(base) = next() {
            // SAFETY: the program has asked for this free.
            any |= unsafe { driver().table.cuMemFree_v2(base) }.is_ok();
        }
        any
    }

    /// The context has taken its memory with it.
    pub(super) fn forget(&self, context: &Arc<Object>) {
        let held = std::mem::take(&mut *lock(&self.0));
        let others = held
            .queue
            .into_iter()
            .filter(|it| !it.context.as_ref().is_some_and(|it| Arc::ptr_eq(it, context)));
        others.for_each(|allocation| self.add(allocation));
    }
}
