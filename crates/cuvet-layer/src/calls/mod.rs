//! What happens around each call. No lock that other threads need is held while the program's call is in the driver.

mod access;
mod allocate;
mod arguments;
mod context;
mod fault;
pub(crate) mod graph;
pub(crate) mod launch;
mod lookup;
mod module;
mod stream;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cuvet_sys::{CUresult, Entry};

use crate::driver::{self, driver};
use crate::plan::{Plan, Role};
use crate::process::Process;
use crate::report::{Detail, Gpu, Incident, Kind, Object, Pointer, Site};
use crate::table::{Table, lock, mix};
use crate::thread::Thread;
use crate::trace::{Trace, decode};

/// The state of this module's parts.
#[derive(Default)]
pub(crate) struct Trackers {
    captures: stream::Captures,
    quarantine: allocate::Quarantine,
    trace: Trace,
    gpus: Mutex<Table<Arc<Gpu>>>,
}

/// One call of the program's.
pub(crate) struct Call<'a> {
    pub(crate) entry: Entry,
    pub(crate) args: &'a [u64],
    pub(crate) plan: &'static Plan,
    pub(crate) thread: &'static Thread,
    pub(crate) status: Option<CUresult>,
    process: &'static Process,
    real: &'a dyn Fn(usize) -> CUresult,
    address: usize,
    site: Option<(Arc<Site>, u64)>,
    /// An incident has been sent for it.
    reported: bool,
}

/// The driver's function for each entry point whose calls need nothing while they succeed, once it has been called.
static PASSED: [AtomicUsize; Entry::ALL.len()] = [const { AtomicUsize::new(0) }; _];

/// The short way, for the twenty queries that a training step makes for each launch. Makes the call through `real`,
/// which is given the driver's function, unless it needs [`intercept`] first.
#[inline(always)]
pub(crate) fn pass(entry: Entry, watched: &[u64], real: impl Fn(usize) -> CUresult) -> Option<CUresult> {
    let address = PASSED[entry as usize].load(Relaxed);
    if address == 0 {
        return None;
    }
    let thread = Thread::attached()?;
    if watched.iter().any(|&handle| handle > 2 && thread.process.objects.may_be_destroyed(handle)) {
        return None;
    }
    Some(in_flight(thread, entry, || real(address)))
}

/// Handles a call, and makes it through `real` unless it has a `status` already.
#[inline(never)]
pub(crate) fn intercept(
    entry: Entry,
    args: &[u64],
    real: &dyn Fn(usize) -> CUresult,
    status: Option<CUresult>,
) -> CUresult {
    let &(address, ref plan) = &driver().entries[entry as usize];
    if address == 0 {
        return CUresult::CALL_REQUIRES_NEWER_DRIVER;
    }
    let Some(thread) = Thread::current() else { return status.unwrap_or_else(|| real(address)) };
    let process = thread.process;
    let mut call =
        Call { entry, args, plan, thread, status, process, real, address, site: None, reported: false };
    // The panic hook has turned the layer off; the program's call still goes ahead, exactly once.
    let _ = catch_unwind(AssertUnwindSafe(|| call.handle()));
    call.status.unwrap_or_else(|| real(address))
}

/// The kinds that the layer sees made without exception. Another destroyed handle may mean a new object by now.
#[inline(always)]
fn is_watched(kind: Kind) -> bool {
    matches!(kind, Kind::Stream | Kind::Event | Kind::GraphExec)
}

/// Marks the call in the shared block, where the supervisor finds it after a crash.
#[inline(always)]
fn in_flight(thread: &Thread, entry: Entry, call: impl FnOnce() -> CUresult) -> CUresult {
    let outer = thread.slot.call.load(Relaxed);
    thread.slot.call.store(entry as u32 + 1, Relaxed);
    let status = call();
    thread.slot.call.store(outer, Relaxed);
    status
}

impl Call<'_> {
    #[inline(always)]
    fn handle(&mut self) {
        let doubtful = |&(at, kind): &(usize, Kind)| {
            is_watched(kind) && self.process.objects.may_be_destroyed(self.args[at])
        };
        if self.status.is_none() && self.plan.handles.iter().any(doubtful) {
            self.check_destroyed();
        }
        match self.plan.role {
            Role::Launch => launch::launch(self),
            _ => self.play_role(),
        }
        if !self.forward() {
            self.failed(0, |_| Detail::None);
        }
        if self.process.settings.trace {
            self.process.trackers.trace.record(self);
        }
    }

    /// Apart from [`Self::handle`], so that a launch passes through little code.
    #[inline(never)]
    fn play_role(&mut self) {
        let passed = &PASSED[self.entry as usize];
        let simple = matches!(self.plan.role, Role::Plain | Role::Ask(_)) && !self.process.settings.trace;
        if simple && passed.load(Relaxed) == 0 {
            passed.store(self.address, Relaxed);
        }
        match self.plan.role {
            Role::Plain | Role::Launch => {}
            Role::Init => lookup::init(self),
            Role::DriverVersion => lookup::driver_version(self),
            Role::ProcAddress => lookup::proc_address(self),
            Role::ExportTable => lookup::export_table(self),
            Role::CreateContext => context::create(self),
            Role::RetainContext => context::retain(self),
            Role::EndContext => context::end(self),
            Role::SwitchContext => context::switch(self),
            Role::EnablePeer => context::enable_peer(self),
            Role::Create(kind) => stream::create(self, kind),
            Role::Reveal(at) => stream::reveal(self, at),
            Role::Destroy => stream::destroy(self),
            Role::Load(kind) => module::load(self, kind),
            Role::FindKernel(kind) => module::find_kernel(self, kind),
            Role::FindGlobal => module::find_global(self),
            Role::Derive(kind) => module::derive(self, kind),
            Role::Allocate(kind) => allocate::allocate(self, kind),
            Role::Free => allocate::free(self),
            Role::Access => access::access(self),
            Role::Ask(at) => access::ask(self, at),
            Role::Synchronize => fault::synchronize(self),
            Role::BeginCapture => stream::begin_capture(self),
            Role::EndCapture => stream::end_capture(self),
            Role::Instantiate => graph::instantiate(self),
            Role::UpdateGraph => graph::update(self),
            Role::LaunchGraph => graph::launch(self),
        }
    }

    /// Makes the program's call, unless it has been made, and tells whether it succeeded.
    #[inline]
    fn forward(&mut self) -> bool {
        if self.status.is_none() {
            self.status = Some(in_flight(self.thread, self.entry, || (self.real)(self.address)));
        }
        self.succeeded()
    }

    #[inline]
    pub(crate) fn succeeded(&self) -> bool {
        self.status == Some(CUresult::SUCCESS)
    }

    /// What a call that succeeded wrote through a parameter that points to eight bytes; 0 if that is null.
    fn output(&self, at: usize) -> u64 {
        // SAFETY: the driver has just written through it.
        if self.args[at] == 0 { 0 } else { unsafe { (self.args[at] as *const u64).read_unaligned() } }
    }

    /// The argument of the first parameter with one of these names.
    fn named(&self, names: &[&str]) -> Option<u64> {
        self.entry.parameters().iter().position(|name| names.contains(name)).map(|at| self.args[at])
    }

    /// The stream of the call, the null stream resolved to the legacy or the per-thread one.
    fn stream(&self) -> u64 {
        self.resolve(self.plan.stream.map_or(0, |at| self.args[at]))
    }

    #[inline]
    fn resolve(&self, stream: u64) -> u64 {
        if stream == 0 { 1 + u64::from(self.entry.is_per_thread()) } else { stream }
    }

    fn site(&mut self) -> Arc<Site> {
        self.site.get_or_insert_with(|| self.process.here(Some(self.entry))).0.clone()
    }

    fn describe(&self, address: u64) -> Pointer {
        self.process.allocations.describe(address, |base| self.process.trackers.quarantine.holds(base))
    }

    /// The handles among the arguments, the stream of an extended launch included.
    fn handles(&self) -> impl Iterator<Item = (u64, Kind)> {
        let configured = launch::configured_stream(self).map(|stream| (stream, Kind::Stream));
        self.plan.handles.iter().map(|&(at, kind)| (self.args[at], kind)).chain(configured)
    }

    fn objects(&self) -> impl Iterator<Item = Arc<Object>> {
        self.handles().filter_map(|(handle, kind)| self.process.objects.get(handle, kind))
    }

    /// The driver may crash on a destroyed handle, so this is reported before the call.
    #[cold]
    fn check_destroyed(&mut self) {
        if !self.reported && self.objects().any(|object| !object.is_live() && is_watched(object.kind)) {
            self.report(0, |_| Detail::None);
        }
    }

    /// Reports the failure of a call. Some codes have a cause that does not depend on the call.
    #[cold]
    fn failed(&mut self, key: u64, detail: impl FnOnce(&mut Self) -> Detail) {
        let Some(status) = self.status else { return };
        match status {
            _ if status.is_fault() => fault::report(self),
            CUresult::NOT_READY | CUresult::DEINITIALIZED => {}
            _ if self.reported => {}
            CUresult(900..=908) => {
                self.report(0, |call| call.process.trackers.captures.describe());
            }
            CUresult::INVALID_CONTEXT if driver::current_context() == 0 => {
                self.report(0, context::other_threads);
            }
            CUresult::INVALID_DEVICE if let Some(count) = driver::device_count() => {
                self.report(0, |_| Detail::Devices(count));
            }
            _ => {
                self.report(key, detail);
            }
        }
    }

    /// Sends an incident, or counts a repeat of one with the same stack, result and `key`. Returns its number.
    #[cold]
    fn report(&mut self, key: u64, detail: impl FnOnce(&mut Self) -> Detail) -> u64 {
        self.reported = true;
        let site = self.site();
        let log = lock(&self.thread.log).take().filter(|(call, _)| *call == self.entry as u32 + 1);
        let words =
            [self.site.as_ref().map_or(0, |site| site.1), self.status.map_or(u64::MAX, |it| it.0.into())];
        let null = self
            .handles()
            .find(|&(it, kind)| it == 0 && !matches!(kind, Kind::Stream | Kind::Context))
            .map(|it| it.1);
        let objects = self.objects().collect();
        self.process.report(words.into_iter().fold(key, mix), || Incident {
            number: 0,
            call: self.entry,
            arguments: self.args.to_vec(),
            status: self.status,
            site,
            thread: self.thread.id(),
            context: context::recorded(self.process),
            switched: lock(&self.thread.switched).clone(),
            gpu: self.gpu(),
            objects,
            null,
            log: log.map(|(_, line)| line),
            decoded: decode(self),
            trace: self.process.trackers.trace.lines(),
            detail: detail(self),
        })
    }

    fn gpu(&self) -> Option<Arc<Gpu>> {
        self.process.initialised.get()?;
        let device = driver::current_device().unwrap_or(0);
        let known = lock(&self.process.trackers.gpus).get(&device.into()).cloned();
        known.or_else(|| {
            let gpu = Arc::new(driver::gpu(device)?);
            lock(&self.process.trackers.gpus).insert(device.into(), gpu.clone());
            Some(gpu)
        })
    }
}
