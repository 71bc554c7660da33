//! Kernel launches: the path that must be fast.
//!
//! Arguments are read after the driver has accepted them, so the layer never crashes where the driver would not. A
//! launch whose pointers all lie in clean granules of the shadow takes no stack and no lock that threads share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cuvet_sys::{CUlaunchConfig, CUresult, Entry};

use super::arguments::{Arguments, EVERY_FIELD, HOST_ADDRESSES, Verdict, Word, ends_a_range, examine};
use super::{Call, context, fault};
use crate::driver::{self, Launchable};
use crate::process::Process;
use crate::report::{Argument, Detail, Kind, Launch, Object, Request, Site};
use crate::table::{Table, lock, mix, mix_text};

const KERNELS_KEPT: usize = 1 << 14;
const VERDICTS_KEPT: usize = 1 << 10;
/// A kernel that keeps getting the same bad pointer gets a stack this often; after that it is only counted.
const REPEATS_PLACED: u32 = 16;
/// The stream of a kernel that was launched on several.
pub(super) const SEVERAL: u64 = u64::MAX;

/// A kernel or a graph, and its latest launch by one thread.
#[derive(Default)]
pub(super) struct Launched {
    pub(super) object: Option<Arc<Object>>,
    pub(super) symbol: Option<String>,
    name: u64,
    pub(super) params: Option<Vec<(u32, u32)>>,
    /// The epoch of objects at which the above was true.
    epoch: u64,
    /// For each parameter, whether a value outside the GPU's memory has been reported.
    settled: Vec<bool>,
    /// The last incident about its pointers: its key, its number, and how often it came.
    incident: (u64, u64, u32),
    pub(super) context: Option<Arc<Object>>,
    pub(super) stream: u64,
    /// The time of the launch, and its place in this thread's order.
    pub(super) time: u64,
    pub(super) order: u64,
    /// Where it was launched, while that has happened once.
    pub(super) site: Option<Arc<Site>>,
    /// The words that were not plainly fine.
    pub(super) doubtful: Vec<Word>,
    /// The latest launch with bad pointers, and its time.
    pub(super) suspect: Option<(u64, Launch)>,
}

impl Launched {
    #[inline]
    pub(super) fn mark(&mut self, call: &Call, stream: u64, order: u64) {
        let several =
            self.time != 0 && self.stream != stream && fault::is_pending(call.thread, self, self.time);
        self.stream = if several { SEVERAL } else { stream };
        self.time = call.process.clock.load(Relaxed);
        self.order = order;
    }
}

/// One thread's launches.
#[derive(Default)]
pub(crate) struct Launches {
    pub(super) by_handle: Table<Launched>,
    pub(super) count: u64,
    current: Current,
    /// Recent verdicts on words in granules that are not clean: the word, a stamp, and whether it is bad.
    verdicts: Vec<(u64, u64, bool)>,
}

impl Launches {
    #[inline]
    pub(super) fn make_room(&mut self) {
        if self.by_handle.len() >= KERNELS_KEPT {
            self.by_handle.clear();
        }
    }
}

#[inline]
fn configuration<'a>(call: &Call<'a>) -> Option<&'a CUlaunchConfig> {
    let config = (call.entry.ordinary() == Entry::cuLaunchKernelEx).then(|| call.args[0])?;
    // SAFETY: the driver reads the same struct, during the same call.
    unsafe { (config as *const CUlaunchConfig).as_ref() }
}

#[inline]
pub(super) fn configured_stream(call: &Call) -> Option<u64> {
    configuration(call).map(|config| config.hStream.0 as u64)
}

/// The kernel's handle, the stream, `kernelParams` and `extra`.
#[inline]
fn parts(call: &Call) -> (u64, u64, u64, u64) {
    match *call.args {
        [_, kernel, list, extra] => (kernel, configured_stream(call).unwrap_or(0), list, extra),
        ref args => (args[0], args[8], args[9], args.get(10).copied().unwrap_or(0)),
    }
}

pub(super) fn launch(call: &mut Call) {
    let (process, thread) = (call.process, call.thread);
    let (handle, stream, list, extra) = parts(call);
    if call.plan.stream.is_none() && process.objects.may_be_destroyed(stream) {
        call.check_destroyed();
    }
    // If the driver crashes, the supervisor names the kernel from the slot.
    thread.slot.kernel.store(handle, Relaxed);

    // With `CUDA_LAUNCH_BLOCKING` a launch reports its own fault.
    let ran = call.forward() || call.status.is_some_and(|status| status.is_fault() && fault::is_new(process));
    if !ran {
        let symbol = process.objects.get(handle, Kind::Function).and_then(|kernel| kernel.name.clone());
        return call.failed(symbol.as_deref().map_or(0, mix_text), |call| Detail::Request(request(call)));
    }
    let stream = call.resolve(stream);
    let captured = process.trackers.captures.covers(stream);
    if !captured {
        thread.slot.launches.store(thread.slot.launches.load(Relaxed) + 1, Relaxed);
    }
    // SAFETY: the driver has accepted them.
    let arguments = unsafe { Arguments::new(list, extra as _) };
    record(call, &mut lock(&thread.launches), handle, (!captured).then_some(stream), arguments);
    if process.settings.sync && !captured {
        fault::synchronize_now(call, handle, stream);
    }
}

/// A thread's current context, with what launches need of it close at hand.
#[derive(Default)]
struct Current {
    context: Option<Arc<Object>>,
    handle: u64,
    owner: u8,
    /// The epoch of objects at which it was looked up.
    epoch: u64,
}

impl Current {
    fn ask_driver(&mut self, process: &Process, epoch: u64) {
        let handle = driver::current_context();
        if (self.handle, self.epoch) != (handle, epoch) {
            let context = context::working(process);
            *self = Self { owner: context.as_ref().map_or(0, |it| it.local.0.owner), context, handle, epoch };
        }
    }
}

/// `stream` is `None` for a launch that a capture only records.
#[inline]
fn record(
    call: &mut Call,
    launches: &mut Launches,
    handle: u64,
    stream: Option<u64>,
    arguments: Option<Arguments>,
) {
    let process = call.process;
    let epoch = process.objects.epoch.load(Relaxed);
    launches.make_room();
    let Launches { by_handle, count, current, verdicts } = launches;
    let kernel = by_handle.entry(handle).or_default();
    if kernel.epoch != epoch {
        learn(call, kernel, handle, epoch);
    }
    // Asking the driver is the dearest step here, so the switches that the layer has seen are believed. An export table
    // could switch unseen, so the driver is asked at a kernel's first launch and before any finding.
    if kernel.time == 0 || (current.handle, current.epoch) != (call.thread.context.load(Relaxed), epoch) {
        current.ask_driver(process, epoch);
    }
    if let Some(stream) = stream {
        let context = current.context.as_ref();
        kernel.site = (kernel.time == 0).then(|| call.site());
        if kernel.context.as_ref().map(Arc::as_ptr) != context.map(Arc::as_ptr) {
            kernel.context = context.cloned();
        }
        *count += 1;
        kernel.mark(call, stream, *count);
    }
    kernel.doubtful.clear();
    let (Some(arguments), Some(params)) = (arguments, &kernel.params) else { return };
    if let Arguments::Packed(_, length) = arguments
        && params.last().is_some_and(|&(offset, size)| length < u64::from(offset + size))
    {
        call.report(kernel.name, |call| Detail::Request(request(call)));
    }
    let (shadow, owner) = (&process.allocations.shadow, current.owner);
    let (doubtful, settled, mut look) = (&mut kernel.doubtful, &kernel.settled, false);
    let visit = |word: Word| {
        let granule = shadow.get(word.value);
        if granule.is_blank() {
            if word.field.is_none() || HOST_ADDRESSES.contains(&word.value) {
                doubtful.push(word);
                look |= word.field.is_none() && word.value != 0 && !settled[usize::from(word.index)];
            }
        } else if !shadow.is_safe(word.value, granule, owner) {
            doubtful.push(word);
            look = true;
        }
    };
    let fields = shadow.lowest().min(*HOST_ADDRESSES.start())..=*HOST_ADDRESSES.end();
    // SAFETY: the driver has accepted these arguments for this kernel.
    unsafe { arguments.for_each_word(params, fields, visit) };
    if look {
        current.ask_driver(process, epoch);
        look_closer(call, kernel, verdicts, current.context.as_ref(), arguments, stream);
    }
}

#[cold]
fn learn(call: &Call, kernel: &mut Launched, handle: u64, epoch: u64) {
    let objects = &call.process.objects;
    objects.revive(handle);
    let object = objects.live(handle, Kind::Function);
    let launchable = Launchable::new(handle, object.as_ref().map(|object| object.kind));
    // The driver's word is taken over the history's, since the arguments are read by it.
    let symbol = launchable.symbol().or_else(|| object.as_ref()?.name.clone());
    let params = launchable.params();
    if symbol != kernel.symbol || params != kernel.params {
        let settled = vec![false; params.as_ref().map_or(0, Vec::len)];
        *kernel = Launched {
            name: symbol.as_deref().map_or(0, mix_text),
            symbol,
            params,
            settled,
            ..Launched::default()
        };
    }
    kernel.epoch = epoch;
}

#[inline(never)]
fn look_closer(
    call: &mut Call,
    kernel: &mut Launched,
    verdicts: &mut Vec<(u64, u64, bool)>,
    context: Option<&Arc<Object>>,
    arguments: Arguments,
    stream: Option<u64>,
) {
    let allocations = &call.process.allocations;
    let stamp =
        allocations.epoch.load(Relaxed) << 8 | context.map_or(1, |context| context.local.0.owner) as u64;
    verdicts.resize(VERDICTS_KEPT, (0, 0, false));
    let (mut bad, mut unknown, mut key) = (Vec::new(), Vec::new(), kernel.name);
    for &word in &kernel.doubtful {
        let blank = allocations.shadow.get(word.value).is_blank();
        let settled = &mut kernel.settled[usize::from(word.index)];
        if blank && (word.field.is_some() || word.value == 0 || *settled) {
            continue;
        }
        let verdict = &mut verdicts[mix(0, word.value) as usize % VERDICTS_KEPT];
        if (verdict.0, verdict.1) != (word.value, stamp) {
            let found = examine(call, context, word);
            *verdict = (word.value, stamp, matches!(found, Verdict::Bad(_)));
            if let (true, Verdict::Unknown(argument)) = (blank, found) {
                (*settled, verdict.1) = (true, 0);
                unknown.push(argument);
            }
        }
        if verdict.2 {
            key = mix(key, u64::from(word.index) << 32 | word.field.map_or(0, u64::from));
            bad.push(word);
        }
    }
    if bad.is_empty() && unknown.is_empty() {
        return;
    }
    let (last_key, number, repeats) = kernel.incident;
    if key == last_key && repeats >= REPEATS_PLACED && unknown.is_empty() {
        kernel.suspect.iter_mut().for_each(|(time, _)| *time = kernel.time);
        return call.process.repeat(number);
    }
    let mut words = Vec::new();
    // SAFETY: the driver has accepted these arguments for this kernel.
    let numbers = unsafe {
        let params = kernel.params.as_deref().unwrap_or_default();
        arguments.for_each_word(params, EVERY_FIELD, |word| words.push(word));
        arguments.numbers(params)
    };
    let mut found = suspects(call, context, &bad, &words, &numbers);
    let any_bad = !found.is_empty();
    found.extend(unknown);
    let mut number = 0;
    if !found.is_empty() {
        let (symbol, site) = (kernel.symbol.clone(), Some(call.site()));
        let launch = Launch {
            symbol,
            site,
            params: kernel.params.clone().unwrap_or_default(),
            in_graph: false,
            stream: stream.unwrap_or(0),
            arguments: found,
        };
        if stream.is_some()
            && (any_bad || kernel.suspect.as_ref().is_none_or(|(time, _)| *time < kernel.time))
        {
            kernel.suspect = Some((kernel.time, launch.clone()));
        }
        let all = launch.arguments.iter().fold(key, |key, argument| mix(key, argument.index.into()));
        number = call.report(all, |_| Detail::Launches(vec![launch]));
    }
    kernel.incident = (key, number, if key == last_key { repeats + 1 } else { 0 });
}

/// Those of the `candidates` among all of a launch's `words` that are freed or foreign.
pub(super) fn suspects(
    call: &Call,
    context: Option<&Arc<Object>>,
    candidates: &[Word],
    words: &[Word],
    numbers: &[u64],
) -> Vec<Argument> {
    let bad = candidates.iter().filter_map(|&word| match examine(call, context, word) {
        Verdict::Bad(mut argument) => {
            argument.after_range = ends_a_range(&argument, words, numbers);
            Some(argument)
        }
        _ => None,
    });
    bad.take(8).collect()
}

fn request(call: &Call) -> Request {
    let (handle, _, list, extra) = parts(call);
    let sizes = match configuration(call) {
        Some(it) => [
            it.gridDimX,
            it.gridDimY,
            it.gridDimZ,
            it.blockDimX,
            it.blockDimY,
            it.blockDimZ,
            it.sharedMemBytes,
        ],
        None => std::array::from_fn(|index| call.args.get(index + 1).map_or(0, |&size| size as u32)),
    };
    let kernel = call.process.objects.get(handle, Kind::Function);
    let mut request = Request {
        symbol: kernel.as_ref().and_then(|kernel| kernel.name.clone()),
        grid: sizes[..3].to_vec(),
        block: sizes[3..6].to_vec(),
        shared_memory: sizes[6],
        image: kernel.as_ref().and_then(|kernel| kernel.local.0.image.as_ref()?.get()),
        ..Request::default()
    };
    // After any other code the driver may not have got as far as the handle and the arguments.
    let valid = match call.status {
        Some(CUresult::SUCCESS | CUresult::LAUNCH_OUT_OF_RESOURCES) => true,
        status => {
            status == Some(CUresult::INVALID_VALUE) && kernel.as_ref().is_some_and(|kernel| kernel.is_live())
        }
    };
    if valid {
        let launchable = Launchable::new(handle, kernel.map(|kernel| kernel.kind));
        request.symbol = request.symbol.or_else(|| launchable.symbol());
        (request.params, request.attributes) = (launchable.params(), launchable.attributes());
        // SAFETY: `extra` is readable, and a caller of the driver promises a terminated list.
        request.packed =
            match unsafe { Arguments::new(list, if crate::os::is_readable(extra) { extra } else { 0 } as _) }
            {
                Some(Arguments::Packed(_, length)) => Some(length),
                Some(Arguments::List(_)) => None,
                None => Some(0),
            };
    }
    request
}
