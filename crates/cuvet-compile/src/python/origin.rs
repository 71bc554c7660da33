//! Where in a Python file each place of a source was written.

use std::path::Path;
use std::sync::Arc;

use cuvet_rules::{Finding, Location};

use super::lexer::{Kind, lex};
use super::literal::{Text, decode};
use crate::{Job, text};

/// The Python file and call that a source belongs to.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub(super) file: Option<String>,
    pub(super) text: Arc<str>,
    pub(super) line: Option<u32>,
    pub(super) column: Option<u32>,
    /// For each byte of the source, its offset in `text`; empty if the source is not spelled out there.
    pub(super) offsets: Vec<u32>,
}

impl Origin {
    /// Looks for the literal that `source` came from: the last one before the call's line, else the next.
    pub(super) fn locate(file: &Path, line: u32, source: &str) -> Self {
        let text: Arc<str> = text::read_text(file).map(|file| file.text).unwrap_or_default().into();
        let tokens = lex(&text).0;
        let runs = tokens.chunk_by(|a, b| a.kind == Kind::String && b.kind == Kind::String);
        let literals = runs.filter(|run| run[0].kind == Kind::String).filter_map(|run| {
            let mut whole = Text::default();
            run.iter().try_for_each(|token| decode(token).map(|part| whole.append(&part)))?;
            Some((run[0].start, whole.offsets)).filter(|_| whole.value == source)
        });
        let call = text::offset(&text, line, u32::MAX);
        let nearest = literals.min_by_key(|(start, _)| (*start > call, start.abs_diff(call)));
        let offsets = nearest.map(|(_, offsets)| offsets).unwrap_or_default();
        Self { file: Some(file.display().to_string()), text, line: Some(line), column: None, offsets }
    }

    /// The call that compiles the source.
    pub fn call(&self) -> Location {
        Location { file: self.file.clone(), line: self.line, column: self.column, ..Location::default() }
    }

    pub(crate) fn folder(&self) -> &Path {
        text::folder_of(self.file.as_deref().unwrap_or_default())
    }

    /// `script.12`, for the files that belong to this source.
    pub(crate) fn label(&self) -> String {
        let stem = self.file.as_deref().and_then(|file| Path::new(file).file_stem()).unwrap_or_default();
        format!("{}.{}", stem.display(), self.line.unwrap_or_default())
    }

    /// Moves a finding's places from the source into the Python file.
    pub(crate) fn relocate(&self, finding: &mut Finding, job: &Job) {
        let is_wrapping =
            |at: &Location| job.is_wrapped() && at.file.as_ref() == Some(&job.name) && at.line == Some(1);
        finding.locations.retain(|at| !is_wrapping(at));
        for location in finding.locations.iter_mut().filter(|at| at.file.as_ref() == Some(&job.name)) {
            let line = location.line.map(|line| line.saturating_sub(u32::from(job.is_wrapped())).max(1));
            let label = location.label.take();
            *location = match line.map(|line| (line, self.find(&job.source, line, location.column))) {
                Some((_, Some(offset))) => {
                    let (line, column) = text::position(&self.text, offset);
                    Location {
                        line: Some(line),
                        column: location.column.and(Some(column)),
                        label,
                        ..self.call()
                    }
                }
                Some((line, None)) => {
                    Location { label: Some(format!("line {line} of the kernel source")), ..self.call() }
                }
                None => self.call(),
            };
        }
        // Most causes with a name are mended at the call; the compiler's own words are about the source.
        let elsewhere = finding.locations.iter().all(|at| at.file != self.file);
        let at_call = finding.locations.iter().any(|at| (&at.file, at.line) == (&self.file, self.line));
        if self.file.is_some() && !at_call && (elsewhere || !finding.rule.starts_with("compile-")) {
            finding.locations.push(Location { label: Some("compiled here".into()), ..self.call() });
        }
    }

    fn find(&self, source: &str, line: u32, column: Option<u32>) -> Option<usize> {
        let content = text::line(source, line);
        let indent =
            content.map_or(0, |content| content.chars().take_while(|c| c.is_whitespace()).count() as u32);
        // What PyCUDA appends has no place of its own, so it counts as the source's last character.
        let end = source.trim_end().len().saturating_sub(1);
        let offset = text::offset(source, line, column.unwrap_or(indent + 1)).min(end);
        if let Some(exact) = self.offsets.get(offset) {
            return Some(*exact as usize);
        }
        // A source from a template or from pieces still has most of its lines in the file, word for word.
        let code = content?.trim();
        let within = offset.saturating_sub(text::offset(source, line, indent + 1)).min(code.len());
        let mut places = self.text.match_indices(code).map(|(start, _)| start);
        let only = places.next().filter(|_| code.len() >= 4 && places.next().is_none())?;
        Some(only + within)
    }
}
