//! Contexts, and which one is current on each thread.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cuvet_sys::Entry;

use super::Call;
use crate::driver::{self, ask};
use crate::process::Process;
use crate::report::{Detail, Ending, Kind, Object, Record, Site};
use crate::table::lock;
use crate::{memory, shadow};

/// A thread that changes contexts more often than this does it on purpose, and is spared the stacks.
const SWITCHES_PLACED: u32 = 256;

fn add(process: &Process, handle: u64, device: Option<u32>, made: Option<Arc<Site>>) -> Arc<Object> {
    static CONTEXTS: AtomicU64 = AtomicU64::new(0);
    let mut context = Object { device, ..Object::new(Kind::Context, handle, made, None) };
    context.local.0.owner = shadow::owner(CONTEXTS.fetch_add(1, Relaxed));
    process.objects.add(context)
}

/// The current context as the history has it, which may be destroyed.
pub(super) fn recorded(process: &Process) -> Option<Arc<Object>> {
    process.objects.get(driver::current_context(), Kind::Context)
}

/// The current context, in which a call has just succeeded. So it is alive, whatever the history says.
pub(super) fn working(process: &Process) -> Option<Arc<Object>> {
    let handle = Some(driver::current_context()).filter(|&handle| handle != 0)?;
    process
        .objects
        .live(handle, Kind::Context)
        .or_else(|| Some(add(process, handle, driver::current_device(), None)))
}

pub(super) fn create(call: &mut Call) {
    if call.forward() {
        let device = call.named(&["dev"]).map(|device| device as u32);
        add(call.process, call.output(0), device, Some(call.site()));
        switch(call);
    }
}

pub(super) fn retain(call: &mut Call) {
    if call.forward() && call.process.objects.live(call.output(0), Kind::Context).is_none() {
        let device = call.named(&["dev"]).map(|device| device as u32);
        add(call.process, call.output(0), device, Some(call.site()));
    }
}

pub(super) fn switch(call: &mut Call) {
    if !call.forward() {
        return;
    }
    let (thread, now) = (call.thread, driver::current_context());
    let before = thread.context.load(Relaxed);
    if before != now {
        thread.context.store(now, Relaxed);
        let placed = before != 0 && thread.switches.load(Relaxed) < SWITCHES_PLACED;
        thread.switches.fetch_add(placed.into(), Relaxed);
        *lock(&thread.switched) = placed.then(|| call.site());
    }
}

pub(super) fn end(call: &mut Call) {
    let (process, named) = (call.process, call.args[0]);
    let destroy = call.entry.name() == Entry::cuCtxDestroy.name();
    let context = if destroy {
        process.objects.live(named, Kind::Context)
    } else {
        process.objects.primary_context(named as u32)
    };
    let (true, Some(context)) = (call.forward(), context) else { return };
    // Others may hold the primary context too; only the driver has the count.
    let mut flags = 0;
    if call.entry.name() == Entry::cuDevicePrimaryCtxRelease.name()
        && ask!(out => cuDevicePrimaryCtxGetState(named as i32, &raw mut flags, out)) != Some(0)
    {
        return;
    }
    let site = call.site();
    process.trackers.quarantine.forget(&context);
    let lost = process
        .allocations
        .retire_context(&context, &Ending { with: Some(Kind::Context), site: site.clone() });
    process.objects.end(&context, &site);
    call.thread.context.store(driver::current_context(), Relaxed);
    if process.settings.leaks && !lost.is_empty() {
        process.send(&Record::Leaks(memory::leaks(lost.iter())));
    }
}

pub(super) fn enable_peer(call: &mut Call) {
    if call.forward()
        && let Some(context) = working(call.process)
    {
        let mut peers = lock(&context.local.0.peers);
        if !peers.contains(&call.args[0]) {
            peers.push(call.args[0]);
        }
        call.process.allocations.epoch.fetch_add(1, Relaxed);
    }
}

pub(super) fn other_threads(call: &mut Call) -> Detail {
    let threads = lock(&call.process.threads).clone();
    let with_context =
        threads.into_iter().filter(|thread| !std::ptr::eq(*thread, call.thread)).filter_map(|thread| {
            Some((thread.id(), call.process.objects.live(thread.context.load(Relaxed), Kind::Context)?))
        });
    Detail::Threads(with_context.take(4).collect())
}
