//! `check`'s report for people.

use std::cmp::Reverse;
use std::io::{self, Write};

use cuvet_image::{Arch, Version};
use cuvet_rules::Finding;
use cuvet_rules::compat::{Architecture, Release, Verdict};
use cuvet_rules::phrase::{Printable, counted, grouped, listed};

use super::Question;
use super::decide::Decision;
use super::file::{Answer, File};
use crate::files::{column_title, shared_start};
use crate::render::{self, BOLD, DIM, GREEN, RED, YELLOW, paint, table};

/// More files than this are summed up in one line.
const MOST_ROWS: usize = 20;

pub(super) fn write(
    out: &mut dyn Write,
    files: &[File],
    question: &Question,
    decisions: &[Decision],
    findings: &[Finding],
) -> io::Result<()> {
    if files.iter().any(|file| file.answers.iter().any(|answer| answer.counts)) {
        if question.survey {
            architectures(out, files, question, decisions)?;
        } else {
            targets(out, files, question, decisions)?;
        }
        render::text::write(out, findings)
    } else {
        render::text::write_alone(out, findings)
    }
}

fn word(verdict: Verdict) -> String {
    match verdict {
        Verdict::Runs => paint(GREEN, verdict),
        Verdict::Unknown => paint(BOLD, verdict),
        Verdict::Partial => paint(YELLOW, verdict),
        Verdict::Fails => paint(RED, verdict),
    }
}

fn least_driver(cuda: Option<Version>) -> String {
    match cuda.map(Release::at_least) {
        Some(Some(release)) => format!("{} (CUDA {})", release.branch, release.cuda),
        Some(None) => format!("above {}", Release::newest().branch),
        None => "-".to_owned(),
    }
}

/// `driver 525 or newer`, or `a driver from 525 to 580` for a GPU that later drivers drop.
fn drivers(least: Version, gpu: Arch) -> String {
    let first = Release::at_least(least);
    match first.zip(Architecture::of(gpu).and_then(|known| known.last_driver)) {
        Some((first, last)) if first.branch < last => format!("a driver from {} to {last}", first.branch),
        Some((first, last)) if first.branch == last => format!("driver {last}"),
        _ => Release::driver_phrase(first),
    }
}

/// `498 from cubins, 2 from PTX, 33 for other GPUs, 1 cannot load`.
fn modules<'a>(answers: impl Iterator<Item = &'a Answer>) -> String {
    let mut counts = [0; 4];
    for answer in answers {
        counts[0] += answer.cubins;
        counts[1] += answer.ptx;
        counts[if answer.verdict >= Verdict::Partial { 3 } else { 2 }] += answer.failing;
    }
    let ways = [
        if counts[0] == 1 { "from a cubin" } else { "from cubins" },
        "from PTX",
        "for other GPUs",
        "cannot load",
    ];
    let parts = counts.into_iter().zip(ways).filter(|(count, _)| *count > 0);
    let parts: Vec<String> = parts.map(|(count, way)| format!("{} {way}", grouped(count as u64))).collect();
    if parts.is_empty() { "-".to_owned() } else { parts.join(", ") }
}

/// The answers on which a target's verdict rests.
fn deciding<'a>(
    files: &'a [File],
    decision: &'a Decision,
    target: usize,
) -> impl Iterator<Item = &'a Answer> {
    files
        .iter()
        .zip(&decision.set_aside)
        .filter(|(_, aside)| !**aside)
        .map(move |(file, _)| &file.answers[target])
}

fn architectures(
    out: &mut dyn Write,
    files: &[File],
    question: &Question,
    decisions: &[Decision],
) -> io::Result<()> {
    let with =
        question.targets[0].driver.as_ref().map(|driver| format!(" with {driver}")).unwrap_or_default();
    writeln!(
        out,
        "{}\n",
        paint(
            BOLD,
            format!("With no GPU to judge against, these are the architectures that the code runs on{with}:")
        )
    )?;
    let (mut rows, mut failing) = (Vec::new(), Vec::new());
    for (index, (target, decision)) in question.targets.iter().zip(decisions).enumerate() {
        if decision.verdict == Verdict::Fails {
            failing.push(target.gpu.arch);
            continue;
        }
        let examples = Architecture::of(target.gpu.arch).map_or("", |known| known.examples);
        let modules = modules(deciding(files, decision, index));
        rows.push(vec![
            target.gpu.arch.to_string(),
            examples.to_owned(),
            word(decision.verdict),
            least_driver(decision.least_cuda),
            modules,
        ]);
    }
    if rows.is_empty() {
        return writeln!(out, "  none; --gpu says why");
    }
    table::write(out, &["target", "GPUs", "verdict", "least driver", "modules"], &rows)?;
    if !failing.is_empty() {
        writeln!(out, "\nIt fails on {}; --gpu says why.", listed(failing))?;
    }
    Ok(())
}

fn targets(
    out: &mut dyn Write,
    files: &[File],
    question: &Question,
    decisions: &[Decision],
) -> io::Result<()> {
    let mut shown: Vec<usize> = (0..files.len())
        .filter(|index| files[*index].loadable || files[*index].answers.iter().any(|answer| answer.counts))
        .collect();
    if let ([target], [decision]) = (&question.targets[..], decisions) {
        let least =
            decision.least_cuda.filter(|_| target.driver.is_none() && decision.verdict != Verdict::Fails);
        let least =
            least.map(|cuda| format!(", with {}", drivers(cuda, target.gpu.arch))).unwrap_or_default();
        writeln!(out, "{}: {}{least}", paint(BOLD, Printable(&target.to_string())), word(decision.verdict))?;
    } else {
        if let Some(driver) = &question.targets[0].driver {
            writeln!(out, "{}\n", paint(BOLD, format!("With {}:", Printable(&driver.to_string()))))?;
        }
        let rows = question.targets.iter().zip(decisions).enumerate().map(|(index, (target, decision))| {
            let gpu = Printable(&target.gpu.to_string()).to_string();
            vec![
                gpu,
                word(decision.verdict),
                least_driver(decision.least_cuda),
                modules(deciding(files, decision, index)),
            ]
        });
        table::write(out, &["GPU", "verdict", "least driver", "modules"], &rows.collect::<Vec<_>>())?;
        if shown.len() == 1 {
            return Ok(());
        }
    }

    let verdict = |file: usize, target: usize| {
        (!decisions[target].set_aside[file]).then_some(files[file].answers[target].verdict)
    };
    shown.sort_by_key(|file| Reverse((0..decisions.len()).map(|target| verdict(*file, target)).max()));
    let cell = |file: usize, target: usize| verdict(file, target).map_or_else(|| paint(DIM, "aside"), word);
    let shared = shared_start(shown.iter().map(|file| files[*file].path.as_str()));
    let title = column_title(shared);
    let rows = shown.iter().take(MOST_ROWS).map(|file| {
        let mut row: Vec<String> = (0..decisions.len()).map(|target| cell(*file, target)).collect();
        if let [answer] = &files[*file].answers[..] {
            row.push(modules([answer].into_iter()));
        }
        row.push(Printable(&files[*file].path[shared.len()..]).to_string());
        row
    });
    let archs: Vec<String> = question.targets.iter().map(|target| target.gpu.arch.to_string()).collect();
    let titles: Vec<&str> = if archs.len() == 1 {
        vec!["verdict", "modules", &title]
    } else {
        archs.iter().map(String::as_str).chain([title.as_str()]).collect()
    };
    writeln!(out)?;
    table::write(out, &titles, &rows.collect::<Vec<_>>())?;
    if shown.len() > MOST_ROWS {
        writeln!(
            out,
            "  and {}, none worse; --format json lists all",
            counted(shown.len() - MOST_ROWS, "more file")
        )?;
    }
    Ok(())
}
