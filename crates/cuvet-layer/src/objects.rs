//! The history of handles: all that are live, and the most recently destroyed.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockWriteGuard, Weak};

use crate::calls::graph::Nodes;
use crate::image::Kept;
use crate::report::{Ending, Kind, Local, Object, Site};
use crate::table::{Table, lock, mix};

/// How many destroyed objects are remembered.
const DESTROYED_KEPT: usize = 1 << 13;
const FILTER_SIZE: usize = 1 << 17;

/// What only the layer needs to know about an object.
#[derive(Debug, Default)]
pub struct Details {
    /// A context's mark in the shadow.
    pub(crate) owner: u8,
    /// The time at which the last finished synchronisation of a context or a stream began.
    pub(crate) synchronised: AtomicU64,
    /// The same for a context's legacy stream.
    pub(crate) legacy_synchronised: AtomicU64,
    pub(crate) faulted: AtomicBool,
    /// The handles of the contexts whose memory a context may use.
    pub(crate) peers: Mutex<Vec<u64>>,
    /// The image of a module or library, and of its kernels.
    pub(crate) image: Option<Arc<Kept>>,
    /// The module or library that holds a kernel.
    pub(crate) holder: Weak<Object>,
    /// A module's or library's kernels, and the addresses of its globals.
    pub(crate) members: Mutex<Vec<Weak<Object>>>,
    pub(crate) globals: Mutex<Vec<u64>>,
    pub(crate) nodes: Mutex<Nodes>,
}

impl Object {
    pub(crate) fn new(
        kind: Kind,
        handle: u64,
        made: Option<Arc<Site>>,
        context: Option<Arc<Object>>,
    ) -> Self {
        Self {
            kind,
            handle,
            name: None,
            device: None,
            made,
            context,
            ended: OnceLock::new(),
            local: Local::default(),
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.ended.get().is_none()
    }

    /// Whether a parameter of `kind` can name this object.
    pub(crate) fn fits(&self, kind: Kind) -> bool {
        self.kind == kind || self.kind == Kind::Kernel && kind == Kind::Function
    }
}

#[derive(Default)]
struct Records {
    by_handle: Table<Arc<Object>>,
    /// Oldest first.
    destroyed: VecDeque<Weak<Object>>,
}

pub(crate) struct Objects {
    records: RwLock<Records>,
    /// For each hash of a handle, how many destroyed objects have it. Calls read this without a lock.
    filter: Box<[AtomicU16]>,
    /// Changes whenever a kernel's or a context's handle may have come to mean another.
    pub(crate) epoch: AtomicU64,
}

impl Default for Objects {
    fn default() -> Self {
        let filter = (0..FILTER_SIZE).map(|_| AtomicU16::new(0)).collect();
        Self { records: RwLock::default(), filter, epoch: AtomicU64::new(1) }
    }
}

impl Objects {
    fn write(&self) -> RwLockWriteGuard<'_, Records> {
        self.records.write().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn filter(&self, handle: u64) -> &AtomicU16 {
        &self.filter[mix(0, handle) as usize % FILTER_SIZE]
    }

    #[inline]
    pub(crate) fn may_be_destroyed(&self, handle: u64) -> bool {
        handle > 2 && self.filter(handle).load(Relaxed) != 0
    }

    pub(crate) fn get(&self, handle: u64, kind: Kind) -> Option<Arc<Object>> {
        let records = self.records.read().unwrap_or_else(PoisonError::into_inner);
        records.by_handle.get(&handle).filter(|object| object.fits(kind)).cloned()
    }

    pub(crate) fn live(&self, handle: u64, kind: Kind) -> Option<Arc<Object>> {
        self.get(handle, kind).filter(|object| object.is_live())
    }

    pub(crate) fn primary_context(&self, device: u32) -> Option<Arc<Object>> {
        let primary = |object: &&Arc<Object>| {
            let retained = object
                .made
                .as_ref()
                .is_none_or(|site| site.call == Some(cuvet_sys::Entry::cuDevicePrimaryCtxRetain));
            object.kind == Kind::Context && object.is_live() && object.device == Some(device) && retained
        };
        self.write().by_handle.values().filter(primary).max_by_key(|object| object.made.is_some()).cloned()
    }

    pub(crate) fn add(&self, object: Object) -> Arc<Object> {
        let object = Arc::new(object);
        if let Some(holder) = object.local.0.holder.upgrade() {
            lock(&holder.local.0.members).push(Arc::downgrade(&object));
        }
        let records = &mut *self.write();
        if let Some(old) = records.by_handle.insert(object.handle, object.clone()) {
            self.forgotten(&old);
        }
        object
    }

    fn forgotten(&self, object: &Object) {
        if !object.is_live() {
            self.filter(object.handle).fetch_sub(1, Relaxed);
        }
    }

    /// The driver has handed out or accepted this handle, so whatever was destroyed under it is past.
    pub(crate) fn revive(&self, handle: u64) {
        if self.may_be_destroyed(handle) {
            let records = &mut *self.write();
            if records.by_handle.get(&handle).is_some_and(|object| !object.is_live())
                && let Some(old) = records.by_handle.remove(&handle)
            {
                self.forgotten(&old);
            }
        }
    }

    /// Ends `object` and all that it holds. Its handle may already mean a newer object, which is left alone.
    pub(crate) fn end(&self, object: &Arc<Object>, site: &Arc<Site>) {
        let records = &mut *self.write();
        let mut held: Vec<_> = match object.kind {
            Kind::Context => {
                let within =
                    |other: &&Arc<Object>| other.context.as_ref().is_some_and(|it| Arc::ptr_eq(it, object));
                records.by_handle.values().filter(within).cloned().collect()
            }
            _ => Vec::new(),
        };
        let mut holders = vec![object.clone()];
        while let Some(holder) = holders.pop() {
            let members = std::mem::take(&mut *lock(&holder.local.0.members));
            holders
                .extend(members.iter().filter_map(Weak::upgrade).inspect(|member| held.push(member.clone())));
        }
        if matches!(object.kind, Kind::Context | Kind::Module | Kind::Library) {
            self.epoch.fetch_add(1, Relaxed);
        }
        for member in &held {
            self.bury(records, member, Ending { with: Some(object.kind), site: site.clone() });
        }
        self.bury(records, object, Ending { with: None, site: site.clone() });
    }

    fn bury(&self, records: &mut Records, object: &Arc<Object>, ending: Ending) {
        let listed = |records: &Records, object: &Arc<Object>| {
            records.by_handle.get(&object.handle).is_some_and(|listed| Arc::ptr_eq(listed, object))
        };
        if object.ended.set(ending).is_err() || !listed(records, object) {
            return;
        }
        self.filter(object.handle).fetch_add(1, Relaxed);
        records.destroyed.push_back(Arc::downgrade(object));
        if records.destroyed.len() > DESTROYED_KEPT
            && let Some(oldest) = records.destroyed.pop_front().and_then(|oldest| oldest.upgrade())
            && listed(records, &oldest)
        {
            records.by_handle.remove(&oldest.handle);
            self.forgotten(&oldest);
        }
    }
}
