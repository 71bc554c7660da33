//! Cutting a source down to what its error needs.
//!
//! Pieces are blanked rather than removed, so the error keeps its line and can be told from a like one
//! elsewhere. A cut stands if the first error is the same and no new one has appeared. Pieces follow the
//! brackets, and are tried all at once, then half by half, the later half first because uses follow definitions.

mod pieces;

use std::ops::Range;
use std::time::{Duration, Instant};

use cuvet_rules::Severity;

use self::pieces::{COARSE, PASSES, Pass, Piece, Tree};
use crate::cpp::tokens;
use crate::{Failure, Job, Toolchain, choose, log, text};

/// A source that gives the same error as a longer one.
pub struct Reduced {
    /// The source.
    pub source: String,
    /// How often the compiler ran.
    pub attempts: usize,
    /// Whether nothing more can be cut; if not, the time ran out.
    pub minimal: bool,
}

const DEEPEST: usize = 32;

/// A message, with its file and line.
type Error = (String, Option<String>, Option<u32>);

/// Reduces the source of a job that `toolchain` rejects. `quick` is a faster compiler, which makes the first cuts.
/// `progress` hears the lines left and the attempts made.
pub fn reduce(
    toolchain: &Toolchain,
    quick: Option<&Toolchain>,
    job: &Job,
    time: Duration,
    progress: &mut dyn FnMut(usize, usize),
) -> Result<Reduced, Failure> {
    let deadline = Instant::now() + time;
    let expected = errors(toolchain, job, &job.source)?;
    let (text, anchor) = (job.source.clone(), anchor(job, &expected));
    let mut reducer = Reducer { text, attempts: 0, deadline, progress, anchor, spares_anchor: false };
    let holds = |source: &str| errors(toolchain, job, source).is_ok_and(|found| is_within(&found, &expected));
    let (mut stage, mut settled) = (0, false);
    // The quick compiler may see another error or none, and the error's own line then keeps the cuts honest.
    // It may also stop at a host header, so it is asked again as each coarse pass clears more away.
    while let Some(quick) = quick.filter(|quick| quick.path != toolchain.path && stage <= COARSE) {
        let ask = |source: &str| {
            let job = choose::in_place_of_nvcc(&job.variant(source.to_owned()));
            errors(quick, &job, &job.source).ok()
        };
        if let Some(seen) = ask(&reducer.text) {
            let before = reducer.text.clone();
            reducer.spares_anchor = seen.first() != expected.first();
            reducer.run(PASSES, true, &|source| ask(source).is_some_and(|found| is_within(&found, &seen)));
            reducer.spares_anchor = false;
            if holds(&reducer.text) {
                settled = seen.first() == expected.first();
                break;
            }
            reducer.text = before;
        }
        reducer.run(&PASSES[stage..=stage], false, &holds);
        stage += 1;
    }
    if !settled {
        reducer.run(PASSES, true, &holds);
    }
    let minimal = Instant::now() < deadline;
    let tidied = tidy(&reducer.text);
    let message = |errors: &[Error]| errors.first().map(|(message, ..)| message.clone());
    let same = message(&errors(toolchain, job, &tidied)?) == message(&expected);
    Ok(Reduced { source: if same { tidied } else { reducer.text }, attempts: reducer.attempts, minimal })
}

fn is_within(found: &[Error], expected: &[Error]) -> bool {
    found.first() == expected.first() && found.iter().all(|error| expected.contains(error))
}

fn errors(toolchain: &Toolchain, job: &Job, source: &str) -> Result<Vec<Error>, Failure> {
    let log = toolchain.run(&job.variant(source.to_owned()))?.log;
    let all = log::parse(&log).into_iter().map(|entry| entry.diagnostic);
    let errors = all.filter(|diagnostic| diagnostic.severity == Severity::Error);
    Ok(errors
        .map(|e| {
            (e.message, e.location.as_ref().and_then(|at| at.file.clone()), e.location.and_then(|at| at.line))
        })
        .collect())
}

/// The line of the first error: no piece that covers it needs trying.
fn anchor(job: &Job, errors: &[Error]) -> Option<Range<usize>> {
    let (_, _, line) = errors.first().filter(|(_, file, _)| file.as_ref() == Some(&job.name))?;
    let line = line.as_ref()?.checked_sub(u32::from(job.is_wrapped()))?;
    let content = text::line(&job.source, line)?;
    let start = text::offset(&job.source, line, 1) + content.len() - content.trim_start().len();
    let code = tokens(content.trim_start(), true);
    Some(start + code.first()?.start..start + code.last()?.range().end)
}

struct Reducer<'a> {
    text: String,
    attempts: usize,
    deadline: Instant,
    progress: &'a mut dyn FnMut(usize, usize),
    anchor: Option<Range<usize>>,
    /// Whether no part of the anchor may go.
    spares_anchor: bool,
}

impl Reducer<'_> {
    fn run(&mut self, passes: &[Pass], to_the_end: bool, holds: &dyn Fn(&str) -> bool) {
        // A pass that has seen the present text has nothing left to find in it.
        let mut idle = 0;
        for (index, pass) in passes.iter().cycle().enumerate() {
            if idle == passes.len() || (!to_the_end && index == passes.len()) {
                return;
            }
            let before = self.text.clone();
            for depth in 0..=DEEPEST {
                let Some(mut pieces) = pass(&Tree::new(&self.text), depth) else { break };
                let covers = |span: &Range<usize>| {
                    self.anchor.as_ref().is_some_and(|line| match self.spares_anchor {
                        true => span.start < line.end && line.start < span.end,
                        false => span.start <= line.start && line.end <= span.end,
                    })
                };
                pieces.retain(|piece| !piece.iter().any(covers) && piece.iter().any(|span| !span.is_empty()));
                self.bisect(&pieces, holds);
            }
            idle = if self.text == before { idle + 1 } else { 0 };
        }
    }

    fn bisect(&mut self, pieces: &[Piece], holds: &dyn Fn(&str) -> bool) {
        if pieces.is_empty() || Instant::now() >= self.deadline {
            return;
        }
        let mut bytes = self.text.clone().into_bytes();
        for span in pieces.iter().flatten() {
            bytes[span.clone()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        }
        let candidate = String::from_utf8(bytes).expect("spans end between characters");
        if candidate == self.text {
            return;
        }
        self.attempts += 1;
        if holds(&candidate) {
            self.text = candidate;
        } else if pieces.len() > 1 {
            let (earlier, later) = pieces.split_at(pieces.len() / 2);
            self.bisect(later, holds);
            self.bisect(earlier, holds);
        }
        (self.progress)(self.text.lines().filter(|line| !line.trim().is_empty()).count(), self.attempts);
    }
}

/// Drops empty lines and closes the gaps that cuts have left.
fn tidy(source: &str) -> String {
    let mut tidied = String::new();
    let mut depth: usize = 0;
    for line in source.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let tokens = tokens(line, true);
        let closes = usize::from(line.starts_with('}'));
        tidied += &"    ".repeat(if line.starts_with('#') { 0 } else { depth.saturating_sub(closes).min(8) });
        let mut end = 0;
        for token in &tokens {
            let tight = matches!(token.text, ";" | "," | ")") || tidied.ends_with('(');
            tidied += if token.start > end && !tight { " " } else { "" };
            tidied += token.text;
            end = token.range().end;
            depth = (depth + usize::from(token.text == "{")).saturating_sub(usize::from(token.text == "}"));
        }
        tidied.push('\n');
    }
    tidied
}
