//! The parts of a source that can go without breaking its brackets.

use std::ops::Range;

use crate::cpp::{Token, tokens};

/// The spans that go together.
pub(super) type Piece = Vec<Range<usize>>;

/// The pieces of one kind at a depth of brackets; `None` below the deepest.
pub(super) type Pass = fn(&Tree, usize) -> Option<Vec<Piece>>;

/// How many of the first passes work on whole declarations.
pub(super) const COARSE: usize = 4;
pub(super) const PASSES: &[Pass] = &[
    |tree, depth| (depth == 0).then(|| tree.includes()),
    |tree, depth| (depth == 0).then(|| tree.comments()),
    |tree, depth| (depth == 0).then(|| tree.bodies()),
    |tree, depth| tree.statements(depth).filter(|_| depth == 0),
    |tree, depth| (depth == 0).then(|| tree.initialisers()),
    |tree, depth| if depth == 0 { Some(Vec::new()) } else { tree.statements(depth) },
    |tree, depth| (depth == 0).then(|| tree.wrappers()),
    |tree, depth| tree.separated(depth, &[","]),
    |tree, depth| tree.separated(depth, &["+", "-", "*", "/", "=", "&", "|"]),
    |tree, depth| (depth == 0).then(|| tree.lines()),
];

/// A source's tokens, with the brackets paired.
pub(super) struct Tree<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
    /// The index of the last token of what starts at each token: its closing bracket, or itself.
    last: Vec<usize>,
    /// The tokens inside each pair of brackets, and of the whole source, with their depth.
    groups: Vec<(usize, Range<usize>)>,
}

impl<'a> Tree<'a> {
    pub(super) fn new(source: &'a str) -> Self {
        let tokens = tokens(source, true);
        let mut last: Vec<usize> = (0..tokens.len()).collect();
        let mut open = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            match token.text {
                "(" | "[" | "{" => open.push(index),
                ")" | "]" | "}" => {
                    let opener = ["(", "[", "{"][")]}".find(token.text).unwrap_or_default()];
                    // A bracket that is never closed may be the very error.
                    let partner = open.iter().rev().take(8).position(|start| tokens[*start].text == opener);
                    if let Some(skipped) = partner.filter(|skipped| *skipped == 0 || opener == "{") {
                        open.truncate(open.len() - skipped);
                        last[open.pop().unwrap_or(index)] = index;
                    }
                }
                _ => {}
            }
        }
        let mut groups = vec![(0, 0..tokens.len())];
        let mut ends: Vec<usize> = Vec::new();
        for (start, end) in last.iter().enumerate().filter(|(start, end)| *end > start) {
            while ends.pop_if(|outer| *outer < start).is_some() {}
            ends.push(*end);
            groups.push((ends.len(), start + 1..*end));
        }
        Self { source, tokens, last, groups }
    }

    fn span(&self, tokens: Range<usize>) -> Range<usize> {
        if tokens.is_empty() {
            0..0
        } else {
            self.tokens[tokens.start].start..self.tokens[tokens.end - 1].range().end
        }
    }

    fn text(&self, index: usize) -> &str {
        self.tokens.get(index).map_or("", |token| token.text)
    }

    /// The tokens of a group, a nested group counting as its opening bracket.
    fn members(&self, group: Range<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(group.start), |index| self.last.get(*index).map(|last| last + 1))
            .take_while(move |index| *index < group.end)
    }

    fn groups_at(&self, depth: usize) -> Option<Vec<Range<usize>>> {
        let groups = self.groups.iter().filter(|(level, _)| *level == depth).map(|(_, group)| group.clone());
        Some(groups.collect::<Vec<_>>()).filter(|groups| !groups.is_empty())
    }

    fn is_block(&self, group: &Range<usize>) -> bool {
        group.start == 0 || self.text(group.start - 1) == "{"
    }

    fn split_statements(&self, group: Range<usize>) -> Vec<Range<usize>> {
        let (mut statements, mut start) = (Vec::new(), group.start);
        for index in self.members(group.clone()) {
            let (text, end) = (self.text(index), self.last[index] + 1);
            let ends = text == ";" || (text == "{" && self.text(end) != ";") || text.starts_with('#');
            if ends || end == group.end {
                statements.push(start..end);
                start = end;
            }
        }
        statements
    }

    fn includes(&self) -> Vec<Piece> {
        let is_include = |token: &&Token| token.text.starts_with('#') && token.text.contains("include");
        self.tokens.iter().filter(is_include).map(|token| vec![token.range()]).collect()
    }

    fn comments(&self) -> Vec<Piece> {
        let ends = [0].into_iter().chain(self.tokens.iter().map(|token| token.range().end));
        let starts = self.tokens.iter().map(|token| token.start).chain([self.source.len()]);
        vec![
            ends.zip(starts)
                .map(|(end, start)| end..start)
                .filter(|gap| self.source[gap.clone()].contains('/'))
                .collect(),
        ]
    }

    /// Emptying functions first frees all that they call.
    fn bodies(&self) -> Vec<Piece> {
        let is_body = |group: &&Range<usize>| {
            group.start >= 2 && self.is_block(group) && matches!(self.text(group.start - 2), ")" | "const")
        };
        let mut end = 0;
        let bodies = self.groups.iter().map(|(_, group)| group).filter(is_body);
        let outermost =
            bodies.filter(|body| body.start >= end && std::mem::replace(&mut end, body.end) <= body.start);
        outermost.map(|body| vec![self.span(body.clone())]).collect()
    }

    fn statements(&self, depth: usize) -> Option<Vec<Piece>> {
        let blocks = self.groups_at(depth)?.into_iter().filter(|group| self.is_block(group));
        Some(
            blocks
                .flat_map(|block| self.split_statements(block))
                .map(|tokens| vec![self.span(tokens)])
                .collect(),
        )
    }

    fn all_statements(&self) -> impl Iterator<Item = Range<usize>> {
        let blocks = self.groups.iter().filter(|(_, group)| self.is_block(group));
        blocks.flat_map(|(_, block)| self.split_statements(block.clone()))
    }

    /// Dropping `= value` breaks a chain of variables that each use the one before.
    fn initialisers(&self) -> Vec<Piece> {
        let of = |statement: Range<usize>| {
            let sign = self.members(statement.clone()).find(|index| self.text(*index) == "=")?;
            let declares = sign >= statement.start + 2 && self.tokens[sign - 1].is_word();
            let span = self.span(sign..statement.end - 1);
            (declares && self.text(statement.end - 1) == ";").then(|| vec![span])
        };
        self.all_statements().filter_map(of).collect()
    }

    /// The head and braces of a loop, condition or namespace, and the directives around a conditional part.
    fn wrappers(&self) -> Vec<Piece> {
        let of = |statement: Range<usize>| {
            let open = self.members(statement.clone()).last().filter(|open| self.last[*open] > *open)?;
            let wraps = matches!(
                self.text(statement.start),
                "for" | "if" | "else" | "while" | "namespace" | "extern" | "{"
            );
            (wraps && self.text(open) == "{").then(|| {
                vec![self.span(statement.start..open + 1), self.span(statement.end - 1..statement.end)]
            })
        };
        let mut pieces: Vec<Piece> = self.all_statements().filter_map(of).collect();
        let mut open: Vec<Piece> = Vec::new();
        for token in &self.tokens {
            let directive = token.text.strip_prefix('#').unwrap_or("").trim_start();
            if directive.starts_with("if") {
                open.push(Vec::new());
            }
            if let Some(piece) =
                open.last_mut().filter(|_| ["if", "el", "endif"].iter().any(|d| directive.starts_with(d)))
            {
                piece.push(token.range());
            }
            pieces.extend(open.pop_if(|_| directive.starts_with("endif")));
        }
        pieces
    }

    /// Each element of a list or term of a sum, with the sign before it or, for the first, after it.
    fn separated(&self, depth: usize, signs: &[&str]) -> Option<Vec<Piece>> {
        let mut pieces = Vec::new();
        for group in self.groups_at(depth)? {
            let block = self.is_block(&group);
            for run in if block { self.split_statements(group) } else { vec![group] } {
                let end = run.end - usize::from(block && self.text(run.end - 1) == ";");
                let cuts: Vec<usize> =
                    self.members(run.start..end).filter(|i| signs.contains(&self.text(*i))).collect();
                match cuts.first() {
                    Some(first) => pieces.push(run.start..first + 1),
                    None if !block && signs == [","] => pieces.push(run.clone()),
                    None => {}
                }
                pieces
                    .extend(cuts.iter().zip(cuts.iter().skip(1).chain([&end])).map(|(from, to)| *from..*to));
            }
        }
        Some(pieces.into_iter().map(|tokens| vec![self.span(tokens)]).collect())
    }

    fn lines(&self) -> Vec<Piece> {
        let mut start = 0;
        let spans = self.source.split_inclusive('\n').map(|line| {
            start += line.len();
            start - line.len()..start
        });
        spans.filter(|span| !self.source[span.clone()].trim().is_empty()).map(|span| vec![span]).collect()
    }
}
