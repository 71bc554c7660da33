//! The history of allocations: all that are live, and the most recently freed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::report::{Allocation, Ending, Leak, Memory, Object, Pointer};
use crate::shadow::{ANYONE, Shadow, UNIT};
use crate::table::Table;
use crate::{driver, os};

/// How many frees are remembered.
const FREES_KEPT: usize = 1 << 16;
/// How far past an allocation a stray pointer is still related to it.
const NEARBY: u64 = 1 << 20;

impl Allocation {
    pub(crate) fn end(&self) -> u64 {
        self.base.saturating_add(self.size)
    }
}

/// Ranges that do not overlap, by their base.
#[derive(Default)]
struct Ranges(BTreeMap<u64, Allocation>);

impl Ranges {
    fn holding(&self, address: u64) -> Option<&Allocation> {
        self.0.range(..=address).next_back().map(|(_, found)| found).filter(|found| address < found.end())
    }

    fn overlapping(&self, base: u64, end: u64) -> Option<u64> {
        self.0.range(..end).next_back().filter(|(_, found)| base < found.end()).map(|(&key, _)| key)
    }

    fn take_overlapping(&mut self, base: u64, end: u64) -> Option<Allocation> {
        self.0.remove(&self.overlapping(base, end)?)
    }
}

#[derive(Default)]
struct Records {
    live: Ranges,
    freed: Ranges,
    reserved: Ranges,
    /// The base of each free, oldest first, and how often each base is in that queue.
    order: VecDeque<u64>,
    queued: Table<u32>,
}

#[derive(Default)]
pub(crate) struct Allocations {
    records: RwLock<Records>,
    pub(crate) shadow: Shadow,
    /// Changes whenever an earlier verdict on an address may no longer hold.
    pub(crate) epoch: AtomicU64,
}

impl Allocations {
    fn read(&self) -> RwLockReadGuard<'_, Records> {
        self.records.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Records> {
        self.records.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add(&self, allocation: Allocation) {
        let (base, size, end) = (allocation.base, allocation.size, allocation.end());
        let records = &mut *self.write();
        self.forget_freed(records, base, end);
        if allocation.kind == Memory::Reserved {
            records.reserved.0.insert(base, allocation);
            return;
        }
        // These were freed where the layer could not see it.
        while records.live.take_overlapping(base, end).is_some() {}
        match (allocation.kind, &allocation.context) {
            // Its neighbours are ordinary host memory, which must still be examined.
            (Memory::Registered, _) => {}
            (Memory::Device, Some(context)) => self.shadow.claim(base, size, context.local.0.owner),
            _ => self.shadow.claim(base, size, ANYONE),
        }
        records.live.0.insert(base, allocation);
    }

    fn forget_freed(&self, records: &mut Records, base: u64, end: u64) {
        while let Some(old) = records.freed.take_overlapping(base, end) {
            self.unmark(records, &old);
            self.epoch.fetch_add(1, Relaxed);
        }
    }

    /// Takes a free that has left the records out of the shadow.
    fn unmark(&self, records: &Records, old: &Allocation) {
        let shared = |unit| records.freed.overlapping(unit, unit + UNIT).is_some();
        self.shadow.remove_freed(old.base, old.size, shared);
    }

    fn bury(&self, records: &mut Records, allocation: &Allocation, ending: &Ending, stream: Option<u64>) {
        self.epoch.fetch_add(1, Relaxed);
        // A graph's memory comes back at the next replay, and registered memory stays the host's.
        if matches!(allocation.kind, Memory::Graph | Memory::Registered | Memory::Reserved) {
            return;
        }
        let (base, size) = (allocation.base, allocation.size);
        self.forget_freed(records, base, allocation.end());
        self.shadow.add_freed(base, size);
        records
            .freed
            .0
            .insert(base, Allocation { ended: Some(ending.clone()), freed_on: stream, ..allocation.clone() });
        records.order.push_back(base);
        *records.queued.entry(base).or_default() += 1;
        if records.order.len() > FREES_KEPT
            && let Some(oldest) = records.order.pop_front()
            && let Some(count) = records.queued.get_mut(&oldest)
        {
            *count -= 1;
            if *count == 0 {
                records.queued.remove(&oldest);
                if let Some(old) = records.freed.0.remove(&oldest) {
                    self.unmark(records, &old);
                }
            }
        }
    }

    /// Ends the allocations of the right kind that start in `base..base + size`, and returns them as they were.
    /// This comes before the driver frees them, since another thread may get the address at once.
    pub(crate) fn retire(
        &self,
        (base, size): (u64, u64),
        kinds: &[Memory],
        ending: &Ending,
        stream: Option<u64>,
    ) -> Vec<Allocation> {
        let records = &mut *self.write();
        let ranges = if kinds == [Memory::Reserved] { &mut records.reserved } else { &mut records.live };
        let range = base..base.saturating_add(size);
        let retired: Vec<_> = ranges
            .0
            .extract_if(range, |_, found| kinds.contains(&found.kind))
            .map(|(_, found)| found)
            .collect();
        retired.iter().for_each(|allocation| self.bury(records, allocation, ending, stream));
        retired
    }

    /// Ends all that dies with `context`, and returns it as it was.
    pub(crate) fn retire_context(&self, context: &Arc<Object>, ending: &Ending) -> Vec<Allocation> {
        let records = &mut *self.write();
        let owned =
            |found: &Allocation| found.context.as_ref().is_some_and(|owner| Arc::ptr_eq(owner, context));
        let retired: Vec<_> =
            records.live.0.extract_if(.., |_, found| owned(found)).map(|(_, found)| found).collect();
        retired.iter().for_each(|allocation| self.bury(records, allocation, ending, None));
        retired
    }

    /// The live or freed allocation that holds `address`, by the layer's own records.
    pub(crate) fn recorded(&self, address: u64) -> Option<Allocation> {
        let records = self.read();
        records.live.holding(address).or_else(|| records.freed.holding(address)).cloned()
    }

    /// Whether all of `address..address + length` lies in one live allocation, or `address` in none that is known.
    pub(crate) fn is_plausible(&self, address: u64, length: u64) -> bool {
        let records = self.read();
        match records.live.holding(address) {
            Some(found) => length <= found.end() - address,
            None => records.freed.holding(address).is_none(),
        }
    }

    /// All that can be said about `address`. `held` tells whether a freed allocation waits in the quarantine.
    pub(crate) fn describe(&self, address: u64, held: impl Fn(u64) -> bool) -> Pointer {
        let mut pointer = Pointer {
            address,
            allocation: self.recorded(address),
            below: None,
            unseen: false,
            readable: false,
        };
        if pointer.allocation.as_ref().is_some_and(|found| found.ended.is_none()) {
            return pointer;
        }
        // Memory that is freed in stream order or quarantined still looks alive to the driver.
        let certain =
            pointer.allocation.as_ref().is_some_and(|found| found.freed_on.is_some() || held(found.base));
        if !certain && address >= 1 << 12 {
            pointer.unseen = driver::allocation_size(address).is_some();
            pointer.readable = os::is_readable(address);
        }
        // The address has been used again behind the layer's back. Pinned memory can stay mapped after its free.
        let reused = |found: &Allocation| pointer.unseen || pointer.readable && !is_host_mapped(found);
        if pointer.allocation.as_ref().is_some_and(reused) {
            pointer.allocation = None;
        }
        let records = self.read();
        if pointer.allocation.is_none() && !pointer.unseen {
            pointer.allocation = records.reserved.holding(address).cloned();
        }
        let below = records.live.0.range(..address).next_back().map(|(_, found)| found);
        pointer.below = below.filter(|found| address.wrapping_sub(found.end()) < NEARBY).cloned();
        pointer
    }

    pub(crate) fn leaks(&self) -> Vec<Leak> {
        leaks(self.read().live.0.values())
    }
}

/// Small pinned and managed allocations are parts of a block of the driver's that the host can still read. The block
/// goes with its context, and `malloc` may then get its addresses.
fn is_host_mapped(allocation: &Allocation) -> bool {
    let block_stays = allocation.context.as_ref().is_none_or(|context| context.is_live());
    block_stays && matches!(allocation.kind, Memory::Pinned | Memory::Managed) && allocation.size < 1 << 20
}

/// Groups allocations by where they were made.
pub(crate) fn leaks<'a>(allocations: impl Iterator<Item = &'a Allocation>) -> Vec<Leak> {
    let mut groups = Table::<Leak>::default();
    for allocation in allocations.filter(|found| !matches!(found.kind, Memory::Global | Memory::Graph)) {
        let group = groups.entry(Arc::as_ptr(&allocation.made) as u64);
        let leak = group.or_insert_with(|| Leak { allocation: allocation.clone(), count: 0, bytes: 0 });
        leak.count += 1;
        leak.bytes += allocation.size;
    }
    groups.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Site;

    #[test]
    fn frees_are_remembered_up_to_a_limit_and_until_the_address_is_used_again() {
        let site = Arc::new(Site { call: None, frames: Vec::new(), python: Vec::new() });
        let ending = Ending { with: None, site: site.clone() };
        let all = Allocations::default();
        let add = |base| {
            let (made, kind) = (site.clone(), Memory::Managed);
            all.add(Allocation {
                base,
                size: 512,
                kind,
                name: None,
                made,
                context: None,
                ended: None,
                freed_on: None,
            });
        };
        let free = |base| assert_eq!(all.retire((base, 1), &[Memory::Managed], &ending, None).len(), 1);
        let first = 1 << 40;
        let safe = || all.shadow.is_safe(first, all.shadow.get(first), 3);
        add(first);
        assert!(all.is_plausible(first + 8, 504) && !all.is_plausible(first + 8, 505));
        free(first);
        assert!(!safe() && !all.is_plausible(first + 511, 1));
        add(first);
        assert!(safe());
        free(first);
        for base in (0..FREES_KEPT as u64).map(|index| (2 << 40) + index * 512) {
            assert!(all.recorded(first).is_some());
            add(base);
            free(base);
        }
        assert!(all.recorded(first).is_none() && safe());
        assert_eq!(all.read().freed.0.len(), FREES_KEPT);
    }
}
