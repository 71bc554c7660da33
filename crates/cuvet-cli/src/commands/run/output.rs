//! Where a run's findings go. They are written as they come, so that they survive a kill of the command itself.

use std::fmt::Arguments;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anstream::{AutoStream, StripStream};
use anyhow::Context;
use cuvet_rules::Finding;
use cuvet_rules::phrase::{Printable, counted, grouped};
use cuvet_run::{Observer, ProcessSummary, Report};
use serde::Serialize;

use crate::options::{Format, Policy};
use crate::render::{self, BOLD, json, sarif, text};

pub(super) struct Output {
    format: Format,
    file: Option<(PathBuf, File)>,
    policy: Policy,
    /// The count with which each finding was printed.
    printed: Vec<u64>,
    failed: bool,
}

/// The fields that `run` adds to the JSON document.
#[derive(Serialize)]
struct Fields<'a> {
    /// False in a report that the command could not finish.
    complete: bool,
    processes: &'a [ProcessSummary],
    omitted: u64,
}

/// One write, so that the program's own output cannot come between the lines. A closed stream is no failure.
fn to_stderr(styled: &[u8]) {
    let mut bytes = AutoStream::new(Vec::new(), AutoStream::choice(&io::stderr()));
    let _ = bytes.write_all(styled).and_then(|()| io::stderr().write_all(&bytes.into_inner()));
}

fn line(message: Arguments) -> String {
    format!("{} {message}\n", render::paint(BOLD, "cuvet:"))
}

pub(super) fn say(message: Arguments) {
    to_stderr(line(message).as_bytes());
}

/// `report.rank3.json`, when every rank of a job runs a command of its own.
fn for_rank(path: PathBuf) -> PathBuf {
    let special = path.starts_with("/dev") && !path.starts_with("/dev/shm")
        || fs::metadata(&path).is_ok_and(|file| !file.is_file());
    let Some(rank) = cuvet_run::rank().filter(|_| !special) else { return path };
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".rank{rank}"));
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}

impl Output {
    /// Fails before the program starts, rather than after it has run for days.
    pub(super) fn open(format: Format, path: Option<PathBuf>, policy: Policy) -> anyhow::Result<Self> {
        let create = |path: PathBuf| {
            File::create(&path)
                .with_context(|| format!("cannot write {}", path.display()))
                .map(|file| (path, file))
        };
        let file = path.map(for_rank).map(create).transpose()?;
        let mut output = Self { format, file, policy, printed: Vec::new(), failed: false };
        if format != Format::Text {
            output.write_document(&Report::default(), false)?;
        }
        Ok(output)
    }

    fn write_text(&mut self, styled: &[u8]) -> io::Result<()> {
        match &mut self.file {
            Some((_, file)) => StripStream::new(file as &mut dyn Write).write_all(styled)?,
            None => to_stderr(styled),
        }
        Ok(())
    }

    fn write_document(&mut self, report: &Report, complete: bool) -> io::Result<()> {
        let Some((path, file)) = &mut self.file else { return Ok(()) };
        let mut bytes = Vec::new();
        match self.format {
            Format::Sarif => sarif::write(&mut bytes, &report.findings)?,
            _ => json::write(
                &mut bytes,
                Fields { complete, processes: &report.processes, omitted: report.omitted },
                &report.findings,
            )?,
        }
        // A pipe takes one document, and what a link such as /dev/stdout leads to is not ours to replace.
        let replaced =
            fs::symlink_metadata(&path).is_ok_and(|file| file.is_file()) && replace(path, &bytes).is_ok();
        if complete && !replaced { file.write_all(&bytes) } else { Ok(()) }
    }

    /// The run goes on whatever happens to the report.
    fn check(&mut self, written: io::Result<()>) {
        if let (Err(error), Some((path, _))) = (written, &self.file)
            && !std::mem::replace(&mut self.failed, true)
        {
            say(format_args!("cannot write {}: {error}", Printable(&path.to_string_lossy())));
        }
    }

    pub(super) fn finish(&mut self, report: &Report) {
        let written = match self.format {
            Format::Text => self.write_text(self.summary(report).as_bytes()),
            _ => self.write_document(report, true),
        };
        self.check(written);
    }

    fn summary(&self, report: &Report) -> String {
        let mut summary = String::from(if report.findings.is_empty() { "" } else { "\n" });
        for (finding, _) in
            report.findings.iter().zip(&self.printed).filter(|(finding, printed)| finding.count > **printed)
        {
            summary += &line(format_args!(
                "{} times in all: {}",
                grouped(finding.count),
                Printable(&finding.message)
            ));
        }
        if report.omitted > 0 {
            summary += &line(format_args!(
                "{} beyond the limit not shown",
                counted(report.omitted as usize, "finding")
            ));
        }
        let launches: u64 = report.processes.iter().map(|process| process.launches).sum();
        let launches =
            format!("{} kernel launch{}", grouped(launches), if launches == 1 { "" } else { "es" });
        let tally = text::tally(&report.findings);
        summary
            + &match report.processes.len() {
                0 => line(format_args!("nothing was checked")),
                1 => line(format_args!("{tally}; {launches}")),
                processes => line(format_args!("{tally}; {launches} in {processes} processes")),
            }
    }
}

/// Puts a whole new file in the place of `path`, so that a kill never leaves half a document.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut new = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
    new.write_all(bytes)?;
    new.as_file().set_permissions(fs::metadata(path)?.permissions())?;
    new.persist(path)?;
    Ok(())
}

impl Observer for Output {
    fn hides(&self, finding: &Finding) -> bool {
        self.policy.hides(finding)
    }

    fn found(&mut self, report: &Report, new: usize) {
        let written = if self.format == Format::Text {
            let mut bytes = Vec::new();
            self.printed.extend(report.findings[new..].iter().map(|finding| finding.count));
            text::write(&mut bytes, &report.findings[new..]).and_then(|()| self.write_text(&bytes))
        } else {
            self.write_document(report, false)
        };
        self.check(written);
    }

    fn stopping(&mut self, pid: u32) {
        say(format_args!(
            "process {pid} stops here: attach with `gdb -p {pid}`, or go on with `kill -CONT {pid}`"
        ));
    }
}
