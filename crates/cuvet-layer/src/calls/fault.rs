//! Which launches have not been waited for, and so may have caused a fault.

use std::sync::atomic::Ordering::Relaxed;

use cuvet_sys::CUstream;

use super::arguments::{Verdict, Word, examine};
use super::launch::{Launched, SEVERAL};
use super::{Call, context, graph};
use crate::driver::driver;
use crate::process::Process;
use crate::report::{Argument, Detail, Kind, Launch};
use crate::table::lock;
use crate::thread::Thread;

const LAUNCHES_SENT: usize = 256;

/// Starts a synchronisation: launches up to the time returned are among those that it waits for.
pub(super) fn tick(process: &Process) -> u64 {
    process.clock.fetch_add(1, Relaxed)
}

pub(super) fn synchronize(call: &mut Call) {
    let began = tick(call.process);
    if !call.forward() {
        return;
    }
    if call.plan.stream.is_some() {
        return stream_finished(call, call.stream(), began);
    }
    let context = match call.args.first() {
        Some(&handle @ 1..) => call.process.objects.live(handle, Kind::Context),
        _ => context::working(call.process),
    };
    context.map(|context| context.local.0.synchronised.fetch_max(began, Relaxed));
}

pub(super) fn stream_finished(call: &Call, stream: u64, began: u64) {
    match stream {
        1 => {
            context::working(call.process).map(|it| it.local.0.legacy_synchronised.fetch_max(began, Relaxed))
        }
        2 => Some(call.thread.synchronised.fetch_max(began, Relaxed)),
        _ => call
            .process
            .objects
            .get(stream, Kind::Stream)
            .map(|it| it.local.0.synchronised.fetch_max(began, Relaxed)),
    };
}

/// Whether nothing has waited for the launch that `thread` made at `time`.
pub(super) fn is_pending(thread: &Thread, launched: &Launched, time: u64) -> bool {
    let Some(context) = &launched.context else { return false };
    let stream = match launched.stream {
        SEVERAL => 0,
        1 => context.local.0.legacy_synchronised.load(Relaxed),
        2 => thread.synchronised.load(Relaxed),
        stream => thread
            .process
            .objects
            .get(stream, Kind::Stream)
            .map_or(0, |it| it.local.0.synchronised.load(Relaxed)),
    };
    time > stream.max(context.local.0.synchronised.load(Relaxed))
}

/// Whether no fault of the current context has been reported.
pub(super) fn is_new(process: &Process) -> bool {
    context::recorded(process).is_some_and(|context| !context.local.0.faulted.load(Relaxed))
}

/// For `--sync`: waits for the launch of `handle` that the program has just made. Its result stays what it was.
#[cold]
pub(super) fn synchronize_now(call: &mut Call, handle: u64, stream: u64) {
    // Any wait may break a capture that is under way on another stream.
    if call.process.trackers.captures.any() {
        return;
    }
    let began = tick(call.process);
    // SAFETY: the driver has just accepted this stream.
    match unsafe { driver().table.cuStreamSynchronize(CUstream(stream as usize)) } {
        Ok(()) => stream_finished(call, stream, began),
        Err(error) if error.code().is_fault() => {
            let site = call.site();
            lock(&call.thread.launches)
                .by_handle
                .entry(handle)
                .and_modify(|launched| launched.site = Some(site));
            let launch_status = call.status.replace(error.code());
            report(call);
            call.status = launch_status;
        }
        Err(_) => {}
    }
}

/// The words that are not fine, now that every doubt counts.
pub(super) fn doubtful(call: &Call, words: &[Word]) -> Vec<Argument> {
    let context = context::recorded(call.process);
    let found = words.iter().filter_map(|&word| match examine(call, context.as_ref(), word) {
        Verdict::Bad(argument) => Some(argument),
        Verdict::Unknown(argument) if word.field.is_none() || argument.pointer.readable => Some(argument),
        _ => None,
    });
    found.take(16).collect()
}

/// Reports a context's fault once: every later call fails with the same code.
#[cold]
pub(super) fn report(call: &mut Call) {
    call.reported = true;
    let Some(context) = context::recorded(call.process) else { return };
    if context.local.0.faulted.swap(true, Relaxed) {
        return;
    }
    let mut pending = Vec::new();
    let threads = lock(&call.process.threads).clone();
    for thread in threads {
        for launched in lock(&thread.launches).by_handle.values() {
            let here =
                launched.context.as_ref().is_some_and(|it| it.handle == context.handle && it.is_live());
            if !here || !is_pending(thread, launched, launched.time) {
                continue;
            }
            let order = (launched.time, launched.order);
            match (&launched.suspect, &launched.object) {
                (_, Some(graph)) => {
                    let launches = graph::launches(call, graph, &launched.site);
                    pending.extend(launches.into_iter().map(|launch| (order, launch)));
                }
                (suspect, None) => {
                    let (symbol, site, stream) =
                        (launched.symbol.clone(), launched.site.clone(), launched.stream);
                    let arguments = doubtful(call, &launched.doubtful);
                    let mut launch = Launch {
                        symbol,
                        site,
                        params: launched.params.clone().unwrap_or_default(),
                        in_graph: false,
                        stream,
                        arguments,
                    };
                    // An earlier launch of the same kernel may have been the bad one.
                    if let Some((_, earlier)) =
                        suspect.as_ref().filter(|(time, _)| is_pending(thread, launched, *time))
                    {
                        launch.site =
                            launch.site.or(earlier.site.clone().filter(|_| !earlier.arguments.is_empty()));
                        let new = |it: &Argument| {
                            !earlier
                                .arguments
                                .iter()
                                .any(|old| (old.index, old.field) == (it.index, it.field))
                        };
                        launch.arguments = earlier
                            .arguments
                            .iter()
                            .cloned()
                            .chain(launch.arguments.into_iter().filter(new))
                            .collect();
                    }
                    pending.push((order, launch));
                }
            }
        }
    }
    pending.sort_by_key(|(order, _)| *order);
    let launches =
        pending.drain(pending.len().saturating_sub(LAUNCHES_SENT)..).map(|(_, launch)| launch).collect();
    call.report(context.local.0.owner.into(), |_| Detail::Fault(launches));
}
