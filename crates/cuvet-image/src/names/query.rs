//! Names as people type them.

use super::syntax::Term::{self, List, Word};
use super::syntax::{self, ANONYMOUS};
use super::{Name, demangle};

/// The longest name that is compared as C++; a longer one can still equal a symbol.
const LONGEST: usize = 64 << 10;
/// How many near misses are offered.
const NEAREST: usize = 5;

/// What a match had to overlook, as bits. The candidate with the lowest sum is the one meant.
type Slack = u8;
const CONSTNESS: Slack = 1;
const LONG_FOR_LONG_LONG: Slack = 2;
const TEMPLATE_ARGUMENTS: Slack = 4;
const SCOPE: Slack = 8;
const UNKNOWN_PARAMETERS: Slack = 16;

/// A kernel or global as a person names it: by symbol, or by source name with as much of its scope, template
/// arguments and parameters as it takes to tell it from the others.
#[derive(Clone, Debug)]
pub struct Query {
    text: String,
}

impl Query {
    /// Reads `scale`, `myns::scale<float>`, `scale(const float* data, size_t n)`, a declaration or a symbol.
    pub fn new(text: &str) -> Self {
        let mut text = text.trim_start_matches('\u{feff}').trim().trim_end_matches(';').trim_end();
        for lead in ["extern ", "\"C\"", "template ", "static ", "__global__ ", "void ", "__global__ ", "&"] {
            text = text.strip_prefix(lead).map_or(text, str::trim_start);
        }
        Self { text: text.to_owned() }
    }

    /// The positions of the symbols that this name means: none if it is missing, several if it is ambiguous.
    ///
    /// A name that fits one symbol exactly is not ambiguous for fitting others in part.
    pub fn select<'a>(&self, symbols: impl IntoIterator<Item = &'a str>) -> Vec<usize> {
        let base = self.base();
        // A symbol holds its identifiers as they are, so most candidates need no demangling.
        let candidates = symbols.into_iter().enumerate().filter(|(_, symbol)| symbol.contains(base));
        self.best(candidates.map(|(index, symbol)| (index, symbol, Name::of(symbol))))
    }

    /// As [`select`](Self::select), for symbols whose names are at hand.
    pub fn select_named<'a>(&self, symbols: impl IntoIterator<Item = (&'a str, &'a Name)>) -> Vec<usize> {
        self.best(symbols.into_iter().enumerate().map(|(index, (symbol, name))| (index, symbol, name)))
    }

    /// Whether this name fits the symbol, exactly or in part.
    pub fn matches(&self, symbol: &str, name: &Name) -> bool {
        !self.select_named([(symbol, name)]).is_empty()
    }

    /// The positions of up to five symbols that may have been meant, the likeliest first.
    pub fn nearest<'a>(&self, symbols: impl IntoIterator<Item = &'a str>) -> Vec<usize> {
        let meant = Name::of(&self.text);
        let base = meant.base().to_lowercase();
        let distance = |symbol: &str| {
            let misspelt =
                edits(&self.text, symbol).filter(|&edits| self.text.starts_with("_Z") && edits <= 3);
            let name = Name::of(symbol);
            let other = name.base().to_lowercase();
            let related =
                base.len().min(other.len()) >= 3 && (other.contains(&base) || base.contains(&other));
            let by_name = edits(&base, &other).filter(|&edits| edits <= base.len().div_ceil(4).min(4));
            let distance = by_name.or(misspelt).or(related.then_some(5))?;
            Some((distance, edits(meant.signature(), name.signature()).unwrap_or(usize::MAX)))
        };
        let mut near: Vec<_> =
            symbols.into_iter().enumerate().filter_map(|(index, s)| Some((distance(s)?, index))).collect();
        near.sort_unstable();
        // Beside other instances of the very name, look-alikes are noise.
        let same_name = near.first().is_some_and(|((distance, _), _)| *distance == 0);
        near.retain(|((distance, _), _)| !same_name || *distance == 0);
        near.into_iter().take(NEAREST).map(|(_, index)| index).collect()
    }

    fn base(&self) -> &str {
        syntax::base(&self.text)
    }

    fn best<'a>(&self, candidates: impl Iterator<Item = (usize, &'a str, impl AsRef<Name>)>) -> Vec<usize> {
        let base = self.base();
        let mut terms = None;
        let mut rank = |symbol: &str, name: &Name| {
            if symbol == self.text || demangle::without_static_prefix(symbol) == self.text {
                return Some(None);
            }
            if self.text.len() > LONGEST || !symbol.contains(base) || name.base() != base {
                return None;
            }
            slack(terms.get_or_insert_with(|| syntax::parse(&self.text)), name).map(Some)
        };
        let ranked: Vec<_> = candidates
            .filter_map(|(index, symbol, name)| Some((rank(symbol, name.as_ref())?, index)))
            .collect();
        let best = ranked.iter().map(|&(rank, _)| rank).min();
        ranked.into_iter().filter(|&(rank, _)| Some(rank) == best).map(|(_, index)| index).collect()
    }
}

impl AsRef<Name> for Name {
    fn as_ref(&self) -> &Name {
        self
    }
}

fn slack(query: &[Term<'_>], name: &Name) -> Option<Slack> {
    let (anchored, query) = match query {
        [Word("::"), rest @ ..] => (true, rest),
        _ => (false, query),
    };
    let slack = match query {
        [_, .., List(b'(', _)] if name.signature() != name.name() => {
            fit(query, &syntax::parse(name.signature()))?
        }
        [query @ .., List(b'(', _)] => fit(query, &syntax::parse(name.name()))? | UNKNOWN_PARAMETERS,
        // A bare `scale` means the templates of that name as much as the plain functions.
        [.., Word(_)] => fit(query, &syntax::parse(name.name()))? & !TEMPLATE_ARGUMENTS,
        _ => fit(query, &syntax::parse(name.name()))?,
    };
    (!anchored || slack & SCOPE == 0).then_some(slack)
}

/// Compares from the end, since it is the outer scopes that people leave out.
fn fit(mut query: &[Term<'_>], mut real: &[Term<'_>]) -> Option<Slack> {
    let mut slack = 0;
    loop {
        let (taken_from_query, taken_from_real) = match (query, real) {
            ([], []) => return Some(slack),
            ([.., Word(ANONYMOUS), Word("::")], [.., Word(ANONYMOUS), Word("::")]) => (2, 2),
            (_, [.., Word(ANONYMOUS), Word("::")]) => (0, 2),
            ([], [.., Word("::")]) => return Some(slack | SCOPE),
            ([.., Word(a)], [.., Word(b)]) if a == b => (1, 1),
            ([.., Word(a)], [.., Word(b)]) if is_same_wide_integer(a, b) => {
                slack |= LONG_FOR_LONG_LONG;
                (1, 1)
            }
            ([.., Word("const")], _) | (_, [.., Word("const")]) => {
                slack |= CONSTNESS;
                if query.last() == Some(&Word("const")) { (1, 0) } else { (0, 1) }
            }
            ([.., List(open, given)], [.., List(real_open, all)]) if open == real_open => {
                // Template arguments with defaults may be left out.
                match given.len().cmp(&all.len()) {
                    std::cmp::Ordering::Equal => {}
                    std::cmp::Ordering::Less if *open == b'<' => slack |= TEMPLATE_ARGUMENTS,
                    _ => return None,
                }
                for (given, real) in given.iter().zip(all) {
                    slack |= fit(given, real)?;
                }
                (1, 1)
            }
            ([.., Word(_)], [.., List(b'<', _)]) => {
                slack |= TEMPLATE_ARGUMENTS;
                (0, 1)
            }
            _ => return None,
        };
        query = &query[..query.len() - taken_from_query];
        real = &real[..real.len() - taken_from_real];
    }
}

/// `int64_t` is `long` in an image built on Linux, and `long long` in one built on Windows or by NVRTC.
fn is_same_wide_integer(a: &str, b: &str) -> bool {
    let extends =
        |short: &str, long: &str| short.ends_with("long") && long.strip_suffix(" long") == Some(short);
    extends(a, b) || extends(b, a)
}

/// The edit distance, if the texts differ within a stretch short enough to compare quickly.
fn edits(a: &str, b: &str) -> Option<usize> {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    let start = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let (a, b) = (&a[start..], &b[start..]);
    let end = a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count();
    let [a, b] = [a, b].map(|text| String::from_utf8_lossy(&text[..text.len() - end]));
    (a.len().max(b.len()) <= 64).then(|| strsim::osa_distance(&a, &b))
}
