//! Starts the program and follows its processes until it ends.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, io};

use cuvet_hooks::Server;
use cuvet_image::names::Name;
use cuvet_layer::report::{Record, Settings};
use cuvet_rules::history::{self, Gap};
use cuvet_rules::{Finding, Location, Severity, usage};

use crate::folder::{Folder, real_driver};
use crate::judge::{Judge, Memory};
use crate::places::Places;
use crate::report::{Observer, PROCESSES_KEPT, ProcessSummary, Report};
use crate::signals::{Signals, crash_name};
use crate::source::Source;

/// Why there was no run.
#[derive(Debug)]
pub enum Error {
    /// The command could not follow the program.
    SetUp(io::Error),
    /// The program could not be started.
    Start(io::Error),
}

/// Runs a program behind the layer, and returns how it ended and what was found.
///
/// Signals stay blocked on this thread afterwards; the caller is to write its report and end.
pub fn run(
    program: &OsStr,
    arguments: &[OsString],
    settings: Settings,
    observer: &mut dyn Observer,
) -> Result<(ExitStatus, Report), Error> {
    let mut signals = Signals::hold().map_err(Error::SetUp)?;
    let (folder, gap) = match real_driver().map(|driver| Folder::create(&driver, settings)) {
        Some(Ok(folder)) => (Some(folder), None),
        Some(Err(error)) => (None, Some(history::unchecked(Gap::NotSetUp(&error.to_string())))),
        None => (None, Some(history::unchecked(Gap::NoDriver))),
    };
    let mut command = Command::new(program);
    signals.prepare(command.args(arguments));
    folder.iter().for_each(|folder| folder.inject(&mut command));
    let (sender, hook_findings) = mpsc::channel();
    // Without the hooks, which only add checks of PyCUDA's and CuPy's arguments, the run is still worth making.
    let hooks = folder.as_ref().and_then(|folder| {
        Server::start(folder.path(), move |pid, finding| drop(sender.send((pid, finding)))).ok()
    });
    hooks.iter().for_each(|hooks| hooks.inject(&mut command));
    let mut child = command.spawn().map_err(Error::Start)?;
    let mut supervisor = Supervisor {
        settings,
        program: child.id(),
        places: Places::new(),
        report: Report::default(),
        observer,
        shown: 0,
        hook_findings,
        hook_errors: Vec::new(),
        held: Vec::new(),
    };
    let mut processes = BTreeMap::new();
    let pause = Duration::from_millis(if settings.stop { 1 } else { 20 });
    let mut checking = gap.is_none();
    gap.into_iter().for_each(|gap| supervisor.announce(gap));
    let status = loop {
        signals.wait(child.id(), pause);
        let status = child.try_wait().map_err(Error::SetUp)?;
        if let Some(folder) = folder.as_ref().filter(|_| checking) {
            // The program would die with the command.
            let poll = AssertUnwindSafe(|| supervisor.poll(folder.path(), &mut processes, status));
            checking = catch_unwind(poll).is_ok();
            if !checking {
                folder.turn_off();
                // Whatever could not be shown is not tried again.
                supervisor.shown = supervisor.report.findings.len();
                supervisor.announce(history::unchecked(Gap::TurnedOff("cuvet has failed")));
            }
        }
        if let Some(status) = status {
            break status;
        }
    };
    if checking && supervisor.report.processes.is_empty() {
        supervisor.announce(history::unchecked(Gap::NeverReached));
    }
    drop((hooks, signals));
    folder.into_iter().for_each(Folder::close);
    Ok((status, supervisor.report))
}

struct Process {
    source: Source,
    summary: ProcessSummary,
    /// Its place in the report's list.
    index: usize,
    memory: Memory,
    /// For each incident that led to a finding: its number, the finding's index, and the repeats already added.
    counted: Vec<(usize, usize, u64)>,
}

struct Supervisor<'a> {
    settings: Settings,
    program: u32,
    places: Places,
    report: Report,
    observer: &'a mut dyn Observer,
    /// How many findings the observer has seen.
    shown: usize,
    /// What the Python hooks found, each with its process.
    hook_findings: mpsc::Receiver<(u32, Finding)>,
    /// The lines at which they found an error. The driver's complaint about the same line would only repeat it.
    hook_errors: Vec<(u32, Location)>,
    /// Findings that wait a moment, since a hook explains the same failure in its library's terms just after the call.
    held: Vec<(Instant, ProcessSummary, Finding)>,
}

impl Supervisor<'_> {
    /// Reads what is new. `status` is the program's, once it has ended.
    fn poll(
        &mut self,
        folder: &Path,
        processes: &mut BTreeMap<PathBuf, Process>,
        status: Option<ExitStatus>,
    ) {
        let mut paths =
            Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()));
        paths.sort();
        for path in paths {
            if !processes.contains_key(&path)
                && let Some(source) = Source::open(&path)
            {
                let (summary, index) =
                    (ProcessSummary { pid: source.pid, ..Default::default() }, self.report.processes.len());
                self.report.processes.extend((index < PROCESSES_KEPT).then(|| summary.clone()));
                processes.insert(
                    path,
                    Process { source, summary, index, memory: Memory::default(), counted: Vec::new() },
                );
            }
        }
        processes.retain(|path, process| {
            // Asked first, so that nothing written before the end is missed.
            let running = process.source.is_running();
            self.read(process);
            if running && status.is_none() {
                return true;
            }
            self.finish(process, running, status);
            let _ = fs::remove_file(path);
            false
        });
        self.read_hooks(None);
        let due = |held: &mut (Instant, _, _)| status.is_some() || held.0.elapsed() > Duration::from_secs(1);
        for (_, process, finding) in Vec::from_iter(self.held.extract_if(.., due)) {
            if !self.repeats_a_hook(process.pid, &finding) {
                self.add(Some(&process), finding);
            }
        }
        self.show();
    }

    fn read_hooks(&mut self, reading: Option<&ProcessSummary>) {
        while let Ok((pid, mut finding)) = self.hook_findings.try_recv() {
            for file in finding.locations.iter_mut().filter_map(|location| location.file.as_mut()) {
                *file = self.places.short(file);
            }
            let known = reading
                .into_iter()
                .chain(self.report.processes.iter().rev())
                .find(|process| process.pid == pid);
            let process = known.cloned().unwrap_or_else(|| ProcessSummary {
                pid,
                name: "python".into(),
                ..Default::default()
            });
            let line = finding.locations.first().filter(|_| finding.severity == Severity::Error).cloned();
            let count = self.report.findings.len();
            if self.add(Some(&process), finding) == Some(count) {
                self.hook_errors.extend(line.map(|line| (pid, line)));
            }
        }
    }

    fn repeats_a_hook(&self, pid: u32, finding: &Finding) -> bool {
        let same = |line: &Location| {
            finding.locations.iter().any(|it| (&it.file, it.line) == (&line.file, line.line))
        };
        finding.rule != history::DEVICE_FAULT.name
            && self.hook_errors.iter().any(|(by, line)| *by == pid && same(line))
    }

    fn read(&mut self, process: &mut Process) {
        for record in process.source.read() {
            match record {
                Record::Hello(hello) => {
                    (process.summary.name, process.summary.rank) = (hello.name.clone(), hello.rank);
                    process.memory.hello = Some(hello);
                }
                Record::Incident(incident) => {
                    // A hook speaks before the call is made.
                    self.read_hooks(Some(&process.summary));
                    let mut stop = false;
                    for finding in
                        Judge::new(&mut self.places, &mut process.memory, &incident).findings(self.settings)
                    {
                        if self.repeats_a_hook(process.summary.pid, &finding) {
                            continue;
                        }
                        let bound = finding
                            .locations
                            .iter()
                            .any(|it| it.library.as_ref().is_some_and(|it| it.contains("driver.cpython")));
                        let explained = [history::NO_CONTEXT.name, usage::SYMBOL_NOT_FOUND.name]
                            .contains(&&*finding.rule);
                        if bound && explained && !self.settings.stop {
                            self.held.push((Instant::now(), process.summary.clone(), finding));
                            continue;
                        }
                        let (serious, known) =
                            (finding.severity >= Severity::Warning, self.report.findings.len());
                        let Some(index) = self.add(Some(&process.summary), finding) else { continue };
                        stop |= serious && index == known;
                        if (incident.number as usize) < process.source.shared.repeats.len() {
                            process.counted.push((incident.number as usize, index, 0));
                        }
                    }
                    if self.settings.stop {
                        self.show();
                        stop.then(|| self.observer.stopping(process.summary.pid));
                        process.source.shared.verdict.store(incident.number * 2 + u64::from(stop), Release);
                    }
                }
                Record::Leaks(leaks) => process.memory.add_leaks(leaks),
                Record::Off(reason) => {
                    self.add(Some(&process.summary), history::unchecked(Gap::TurnedOff(&reason)));
                }
            }
        }
        let shared = &process.source.shared;
        if !shared.initialised.load(Relaxed) && process.memory.has_waited_to_start() {
            self.judge_start(process);
        }
        let shared = &process.source.shared;
        for (number, index, added) in &mut process.counted {
            let repeats = shared.repeats[*number].load(Relaxed);
            self.report.findings[*index].count += repeats.saturating_sub(std::mem::replace(added, repeats));
        }
        process.summary.launches = shared.slots.iter().map(|slot| slot.launches.load(Relaxed)).sum();
        if let Some(summary) = self.report.processes.get_mut(process.index) {
            summary.clone_from(&process.summary);
        }
    }

    /// The process has asked for the driver's version, and then never initialised it.
    fn judge_start(&mut self, process: &mut Process) {
        for finding in process.memory.failed_start(&mut self.places) {
            self.add(Some(&process.summary), finding);
        }
    }

    fn finish(&mut self, process: &mut Process, running: bool, status: Option<ExitStatus>) {
        if !process.source.shared.initialised.load(Relaxed) {
            self.judge_start(process);
        }
        let mut findings = process.memory.leaks(&mut self.places);
        let shared = &process.source.shared;
        if shared.off.load(Relaxed) {
            findings.push(history::unchecked(Gap::TurnedOff("it cannot write its report")));
        }
        if running && process.source.is_at_work() {
            findings.push(history::unchecked(Gap::Outlived));
        }
        // Of any other process only a shell that passes the signal on as 128 and its number can tell.
        let own = process.summary.pid == self.program;
        let signal = status.and_then(|status| if own { status.signal() } else { Some(status.code()? - 128) });
        let signal = signal.and_then(crash_name);
        if !running && (signal.is_some() || !own && !shared.exited.load(Relaxed)) {
            let busy: Vec<_> = shared.slots.iter().filter_map(|slot| Some((slot, slot.call()?))).collect();
            let threads = shared.slots.iter().filter(|slot| slot.thread.load(Relaxed) != 0).count();
            // A thread that waits for the GPU is in the driver most of the time, whatever else ends the process.
            let waiting = |name: &str| name.ends_with("Synchronize") && (signal.is_none() || threads > 1);
            for (slot, call) in busy.into_iter().filter(|(_, call)| !waiting(call.name())) {
                let launch = call.name().starts_with("cuLaunch") && call.name().contains("Kernel");
                let kernel =
                    shared.name(slot.kernel.load(Relaxed)).filter(|_| launch).map(|symbol| Name::of(&symbol));
                let finding =
                    history::driver_crash(call.name(), kernel.as_ref().map(Name::signature), signal);
                findings.push(finding.notes(
                    (threads > 1).then_some(
                        "several threads used the driver, and another may be the one that crashed",
                    ),
                ));
            }
        }
        for finding in findings {
            self.add(Some(&process.summary), finding);
        }
    }

    fn add(&mut self, process: Option<&ProcessSummary>, finding: Finding) -> Option<usize> {
        if self.observer.hides(&finding) {
            return None;
        }
        let named =
            process.filter(|process| process.pid != self.program || process.rank.is_some()).map(|process| {
                let rank = process.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
                format!("in process {} ({}){rank}", process.pid, process.name)
            });
        self.report.add(process.map_or(0, |process| process.pid), finding.notes(named))
    }

    fn announce(&mut self, finding: Finding) {
        self.add(None, finding);
        self.show();
    }

    fn show(&mut self) {
        if self.shown < self.report.findings.len() {
            self.observer.found(&self.report, self.shown);
            self.shown = self.report.findings.len();
        }
    }
}
