//! Streams, events and captures, and the making and destroying that all handles share.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cuvet_sys::{CU_STREAM_PER_THREAD, CUresult, Entry};

use super::{Call, context};
use crate::driver;
use crate::report::{Detail, Ending, Kind, Memory, Object, Site};
use crate::table::lock;

pub(super) fn create(call: &mut Call, kind: Kind) {
    if call.forward() {
        let in_context = kind != Kind::Graph && call.entry != Entry::cuGreenCtxStreamCreate;
        let context = in_context.then(|| context::working(call.process)).flatten();
        call.process.objects.add(Object::new(kind, call.output(0), Some(call.site()), context));
    }
}

pub(super) fn reveal(call: &mut Call, at: usize) {
    if call.forward() {
        call.process.objects.revive(call.output(at));
    }
}

pub(super) fn destroy(call: &mut Call) {
    let (process, (at, kind)) = (call.process, call.plan.handles[0]);
    let Some(object) = process.objects.live(call.args[at], kind) else { return };
    if !call.forward() {
        return;
    }
    // The record is ended by its identity, so it does no harm that another thread may have the handle by now.
    let (site, details) = (call.site(), &object.local.0);
    let ending = Ending { with: Some(kind), site: site.clone() };
    for base in std::mem::take(&mut *lock(&details.globals)) {
        process.allocations.retire((base, 1), &[Memory::Global], &ending, None);
    }
    details.image.iter().for_each(|image| image.release());
    drop(std::mem::take(&mut *lock(&details.nodes)));
    process.trackers.captures.end(object.handle, None);
    process.objects.end(&object, &site);
}

struct Capture {
    stream: u64,
    thread: u32,
    site: Arc<Site>,
}

/// The captures under way.
#[derive(Default)]
pub(super) struct Captures {
    any: AtomicBool,
    list: Mutex<Vec<Capture>>,
}

impl Captures {
    /// Whether work on `stream` is recorded rather than run. Other streams can join a capture, so the driver is asked.
    #[inline]
    pub(super) fn covers(&self, stream: u64) -> bool {
        self.any() && stream != 1 && driver::is_capturing(stream)
    }

    #[inline]
    pub(super) fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    pub(super) fn describe(&self) -> Detail {
        Detail::Captures(
            lock(&self.list).iter().map(|capture| (capture.thread, capture.site.clone())).collect(),
        )
    }

    /// All threads call their own default stream by one handle, so for that one the thread must match too.
    fn end(&self, stream: u64, thread: Option<u32>) {
        if self.any() {
            let (mut list, per_thread) = (lock(&self.list), stream == CU_STREAM_PER_THREAD.0 as u64);
            list.retain(|capture| capture.stream != stream || per_thread && Some(capture.thread) != thread);
            self.any.store(!list.is_empty(), Relaxed);
        }
    }
}

pub(super) fn begin_capture(call: &mut Call) {
    if call.forward() {
        let capture = Capture { stream: call.stream(), thread: call.thread.id(), site: call.site() };
        let captures = &call.process.trackers.captures;
        let mut list = lock(&captures.list);
        list.push(capture);
        captures.any.store(true, Relaxed);
    }
}

pub(super) fn end_capture(call: &mut Call) {
    if !call.forward() {
        call.failed(0, |_| Detail::None);
    } else if call.output(1) != 0 && call.process.objects.live(call.output(1), Kind::Graph).is_none() {
        call.process.objects.add(Object::new(Kind::Graph, call.output(1), Some(call.site()), None));
    }
    if call.status != Some(CUresult::STREAM_CAPTURE_WRONG_THREAD) {
        call.process.trackers.captures.end(call.stream(), Some(call.thread.id()));
    }
}
