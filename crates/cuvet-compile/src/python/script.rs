//! The values that a Python file gives its expressions, as far as they are certain without running it.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use super::lexer::{Kind, Statement, Token, lex};
use super::literal::{Text, decode};
use crate::text::LARGEST;

/// Names that are made of one another can ask for work that doubles with each.
const MOST_STEPS: usize = 20_000;
const DEEPEST: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Text(Text),
    Bool(bool),
    None,
    List(Vec<Value>),
    /// Known only at run time.
    Unknown,
}

/// What a statement does to a name.
enum Binding {
    Assigns(Range<usize>),
    Appends(Range<usize>),
    Other,
}

/// Where a word occurs.
#[derive(Default)]
struct Uses {
    statements: Vec<usize>,
    /// What binds it in each scope, in order; `None` if a function declares it `global` or `nonlocal`.
    bindings: OnceCell<Option<Bindings>>,
    may_change_in_place: OnceCell<bool>,
}

type Bindings = HashMap<Option<usize>, Vec<(usize, Binding)>>;

pub(super) struct Script<'a> {
    pub(super) tokens: Vec<Token<'a>>,
    pub(super) statements: Vec<Statement>,
    /// The absolute path of the file.
    file: String,
    uses: HashMap<&'a str, Uses>,
    steps: Cell<usize>,
}

impl<'a> Script<'a> {
    pub(super) fn new(path: &Path, text: &'a str) -> Self {
        let (tokens, statements) = lex(text);
        let mut uses: HashMap<&str, Uses> = HashMap::new();
        for (index, statement) in statements.iter().enumerate() {
            for token in tokens[statement.tokens.clone()].iter().filter(|token| token.kind == Kind::Word) {
                let list = &mut uses.entry(token.text).or_default().statements;
                list.extend((list.last() != Some(&index)).then_some(index));
            }
        }
        let file = std::path::absolute(path).unwrap_or(path.to_owned()).display().to_string();
        Self { tokens, statements, file, uses, steps: Cell::new(0) }
    }

    pub(super) fn text(&self, token: usize) -> &'a str {
        self.tokens.get(token).map_or("", |token| token.text)
    }

    /// The bracket that closes the one at `open`.
    pub(super) fn closing(&self, open: usize) -> usize {
        let depth = self.tokens[open].depth;
        (open + 1..self.tokens.len())
            .find(|index| self.tokens[*index].depth <= depth)
            .unwrap_or(self.tokens.len())
    }

    /// The parts of an expression between the signs at its own level, without an empty last one.
    pub(super) fn split(&self, range: Range<usize>, sign: &str) -> Vec<Range<usize>> {
        let (mut parts, mut start) = (Vec::new(), range.start);
        for index in range.clone() {
            if self.text(index) == sign && self.tokens[index].depth == self.tokens[range.start].depth {
                parts.push(start..index);
                start = index + 1;
            }
        }
        parts.extend((start < range.end).then_some(start..range.end));
        parts
    }

    /// The value of the tokens `range` of a statement.
    pub(super) fn value(&self, range: Range<usize>, statement: usize) -> Value {
        self.steps.set(0);
        self.sum(range, statement, 0).unwrap_or(Value::Unknown)
    }

    fn sum(&self, range: Range<usize>, statement: usize, depth: usize) -> Option<Value> {
        self.steps.set(self.steps.get() + 1 + range.len() / 8);
        if depth > DEEPEST || self.steps.get() > MOST_STEPS {
            return None;
        }
        let items = self.split(range.clone(), ",");
        if items.first() != Some(&range) {
            return Some(self.list(items, statement, depth));
        }
        let mut terms = self.split(range, "+").into_iter().map(|term| self.path(term, statement, depth + 1));
        terms.next()?.and_then(|first| terms.try_fold(first, |sum, term| add(sum, term?)))
    }

    fn list(&self, items: Vec<Range<usize>>, statement: usize, depth: usize) -> Value {
        Value::List(
            items
                .into_iter()
                .map(|item| self.sum(item, statement, depth + 1).unwrap_or(Value::Unknown))
                .collect(),
        )
    }

    /// `folder / "include"`.
    fn path(&self, range: Range<usize>, statement: usize, depth: usize) -> Option<Value> {
        let parts = self.split(range, "/").into_iter().map(|part| self.term(part, statement, depth));
        let mut parts = parts.collect::<Option<Vec<_>>>()?;
        if parts.len() == 1 { parts.pop() } else { apply("join", parts) }
    }

    fn term(&self, range: Range<usize>, statement: usize, depth: usize) -> Option<Value> {
        let first = self.tokens[range.clone()].first()?;
        let (mut value, mut next) = match (first.kind, first.text) {
            (Kind::String, _) => {
                let literals =
                    self.tokens[range.clone()].iter().take_while(|token| token.kind == Kind::String);
                let mut text = Text::default();
                literals.clone().try_for_each(|literal| decode(literal).map(|part| text.append(&part)))?;
                (Some(Value::Text(text)), range.start + literals.count())
            }
            (_, "(" | "[") => {
                let inside = range.start + 1..self.closing(range.start);
                let value = match first.text {
                    "(" => self.sum(inside.clone(), statement, depth),
                    _ => Some(self.list(self.split(inside.clone(), ","), statement, depth)),
                };
                (value, inside.end + 1)
            }
            (_, "True" | "1" | "False" | "0") => {
                (Some(Value::Bool(matches!(first.text, "True" | "1"))), range.start + 1)
            }
            (_, "None") => (Some(Value::None), range.start + 1),
            (_, "__file__") => (Some(Value::Text(Text::at(&self.file, first.start))), range.start + 1),
            (Kind::Word, "os" | "textwrap" | "pathlib" | "inspect") => (None, range.start + 1),
            (Kind::Word, _) if self.text(range.start + 1) == "(" => (None, range.start),
            (Kind::Word, name) => (Some(self.lookup(name, statement, depth)?), range.start + 1),
            _ => return None,
        };
        // Attributes and calls; with no value yet, they spell a function of the standard library.
        while next < range.end {
            next += usize::from(self.text(next) == ".");
            let name = self.text(next);
            next += 1;
            if next < range.end && self.text(next) == "(" {
                let inside = next + 1..self.closing(next);
                let arguments = self
                    .split(inside.clone(), ",")
                    .into_iter()
                    .map(|item| self.sum(item, statement, depth + 1));
                value = Some(match value {
                    Some(object) if inside.is_empty() => apply(name, vec![object])?,
                    Some(_) => return None,
                    None => apply(name, arguments.collect::<Option<_>>()?)?,
                });
                next = inside.end + 1;
            } else if (name, &value) != ("path", &None) {
                value = Some(apply(name, vec![value?]).filter(|_| name == "parent")?);
            }
        }
        value
    }

    /// The statements whose blocks hold `statement`, innermost first.
    fn ancestors(&self, statement: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.statements[statement].parent, |parent| self.statements[*parent].parent)
    }

    fn keyword(&self, statement: usize) -> &'a str {
        let start = self.statements[statement].tokens.start;
        self.text(start + usize::from(self.text(start) == "async"))
    }

    fn scope(&self, statement: usize) -> Option<usize> {
        self.ancestors(statement).find(|header| matches!(self.keyword(*header), "def" | "class"))
    }

    /// The value that `name` has when `statement` runs, if only one is possible.
    fn lookup(&self, name: &str, statement: usize, depth: usize) -> Option<Value> {
        let uses = self.uses.get(name)?;
        let own = &self.tokens[self.statements[statement].tokens.clone()];
        let scopes = uses.bindings.get_or_init(|| self.bindings(name, &uses.statements)).as_ref()?;
        let is_inline =
            matches!(self.keyword(statement), "def") || own.iter().any(|token| token.text == "lambda");
        if is_inline || depth > DEEPEST {
            return None;
        }
        let mut scope = self.scope(statement);
        loop {
            let is_own = scope == self.scope(statement);
            let is_parameter = scope.is_some_and(|header| {
                self.keyword(header) == "def" && uses.statements.binary_search(&header).is_ok()
            });
            let bindings = scopes.get(&scope).map_or(&[][..], Vec::as_slice);
            let is_visible = is_own || scope.is_none_or(|header| self.keyword(header) == "def");
            let (at, binding) = match bindings {
                _ if is_parameter => return None,
                [only] if is_visible && !is_own => only,
                [_, ..] if is_own => self.reaching(bindings, statement)?,
                [_, ..] if is_visible => return None,
                _ => {
                    scope = self.scope(scope?);
                    continue;
                }
            };
            let value = match binding {
                Binding::Assigns(value) => self.sum(value.clone(), *at, depth + 1),
                Binding::Appends(more) => {
                    add(self.lookup(name, *at, depth + 1)?, self.sum(more.clone(), *at, depth + 1)?)
                }
                Binding::Other => None,
            };
            let may_change = || {
                let changes = |statement: &usize| self.may_change_in_place(name, *statement);
                *uses.may_change_in_place.get_or_init(|| uses.statements.iter().any(changes))
            };
            // What is written of such a list is kept, since it mostly only grows.
            return value.map(|value| match value {
                Value::List(items) if may_change() => Value::List([items, vec![Value::Unknown]].concat()),
                value => value,
            });
        }
    }

    /// Whether a statement calls a method of the list `name`, or hands the list to code that could.
    fn may_change_in_place(&self, name: &str, statement: usize) -> bool {
        let range = self.statements[statement].tokens.clone();
        let mut open = Vec::new();
        range.clone().any(|index| {
            let before = if index > range.start { self.text(index - 1) } else { "" };
            let after = if index + 1 < range.end { self.text(index + 1) } else { "" };
            match self.text(index) {
                "(" | "[" | "{" => open.push(before),
                ")" | "]" | "}" => drop(open.pop()),
                _ => {}
            }
            let is_bound = matches!(after, "=" | "+=") || index == range.start && after == ":";
            let only_reads = |callee: &&str| {
                callee.ends_with("Module") || matches!(*callee, "RawKernel" | "tuple" | "list" | "print")
            };
            let is_read =
                matches!(before, "+" | "*" | "in") || after == "+" || open.last().is_some_and(only_reads);
            self.text(index) == name && before != "." && !is_bound && (after == "." || !is_read)
        })
    }

    fn bindings(&self, name: &str, statements: &[usize]) -> Option<Bindings> {
        let mut scopes = Bindings::new();
        for &statement in statements {
            if matches!(self.keyword(statement), "global" | "nonlocal") {
                return None;
            }
            if let Some(binding) = self.binding(name, statement) {
                scopes.entry(self.scope(statement)).or_default().push((statement, binding));
            }
        }
        Some(scopes)
    }

    /// Of the bindings in a statement's own scope, the one that has surely run last before it.
    fn reaching<'b>(
        &self,
        bindings: &'b [(usize, Binding)],
        statement: usize,
    ) -> Option<&'b (usize, Binding)> {
        let around: Vec<usize> = self.ancestors(statement).collect();
        // A comprehension in the statement itself may have a variable of this name.
        let is_local =
            |(at, binding): &(usize, Binding)| *at == statement && matches!(binding, Binding::Other);
        let (earlier, later) = bindings.split_at(bindings.partition_point(|(at, _)| *at < statement));
        let last = earlier.last().filter(|_| !later.first().is_some_and(is_local))?;
        let surely =
            bindings.len() == 1 || self.statements[last.0].parent.is_none_or(|block| around.contains(&block));
        // A loop that starts after that binding may bring a later one round.
        let loops = around
            .iter()
            .filter(|block| **block > last.0 && matches!(self.keyword(**block), "for" | "while"));
        let comes_round = |block: &usize| {
            later.first().is_some_and(|(at, _)| self.ancestors(*at).any(|outer| outer == *block))
        };
        (surely && !loops.into_iter().any(comes_round)).then_some(last)
    }

    fn binding(&self, name: &str, statement: usize) -> Option<Binding> {
        let range = self.statements[statement].tokens.clone();
        let is_assignment = |index: &usize| {
            let token = &self.tokens[*index];
            token.depth == 0
                && token.kind == Kind::Sign
                && token.text.ends_with('=')
                && !matches!(token.text, "==" | "!=" | "<=" | ">=")
        };
        let signs: Vec<usize> = range.clone().filter(is_assignment).collect();
        match (self.text(range.start) == name, self.text(range.start + 1), &signs[..]) {
            (true, "=" | ":", [sign]) => return Some(Binding::Assigns(sign + 1..range.end)),
            (true, "+=", [sign]) => return Some(Binding::Appends(sign + 1..range.end)),
            (true, "." | "[", _) => return Some(Binding::Other),
            _ => {}
        }
        let declares = matches!(self.keyword(statement), "import" | "from" | "del" | "case");
        let mut in_target = false;
        let binds = range.clone().any(|index| {
            in_target = self.text(index) == "for" || (in_target && self.text(index) != "in");
            let before = if index > range.start { self.text(index - 1) } else { "" };
            let is_target = in_target || declares || signs.last().is_some_and(|sign| index < *sign);
            self.text(index) == name
                && before != "."
                && (is_target || matches!(before, "as" | "def" | "class") || self.text(index + 1) == ":=")
        });
        binds.then_some(Binding::Other)
    }
}

fn add(left: Value, right: Value) -> Option<Value> {
    match (left, right) {
        (Value::Text(mut left), Value::Text(right))
            if left.value.len() + right.value.len() <= LARGEST / 8 =>
        {
            left.append(&right);
            Some(Value::Text(left))
        }
        (Value::List(left), Value::List(right)) if left.len() + right.len() <= MOST_STEPS => {
            Some(Value::List([left, right].concat()))
        }
        _ => None,
    }
}

/// The functions with which people tidy a source or name the folder of their script.
fn apply(function: &str, arguments: Vec<Value>) -> Option<Value> {
    let place = |text: &Text| text.offsets.first().copied().unwrap_or_default() as usize;
    let path = |path: &Path, like: &Text| Some(Value::Text(Text::at(path.to_str()?, place(like))));
    match (function, &arguments[..]) {
        // White space at the edges of lines means nothing to the compiler.
        (
            "dedent" | "cleandoc" | "strip" | "lstrip" | "rstrip" | "str" | "fspath" | "Path",
            [text @ Value::Text(_)],
        ) => Some(text.clone()),
        ("tuple" | "list", [list @ Value::List(_)]) => Some(list.clone()),
        ("abspath" | "realpath" | "resolve" | "absolute", [Value::Text(text)])
            if Path::new(&text.value).is_absolute() =>
        {
            Some(Value::Text(text.clone()))
        }
        ("dirname" | "parent", [Value::Text(text)]) => path(Path::new(&text.value).parent()?, text),
        ("join", [Value::Text(first), rest @ ..]) => {
            let join = |whole: std::path::PathBuf, part: &Value| match part {
                Value::Text(part) => Some(whole.join(&part.value)),
                _ => None,
            };
            path(&rest.iter().try_fold(first.value.clone().into(), join)?, first)
        }
        _ => None,
    }
}
