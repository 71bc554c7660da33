//! The values of string literals, with the place of every byte.

use super::lexer::{Token, opening};

/// A string, and for each of its bytes the offset in the Python file of what wrote it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Text {
    pub(super) value: String,
    pub(super) offsets: Vec<u32>,
}

impl Text {
    /// A string that is not spelled out, all of which is placed at `offset`.
    pub(super) fn at(value: &str, offset: usize) -> Self {
        Self { value: value.to_owned(), offsets: vec![offset as u32; value.len()] }
    }

    fn push(&mut self, c: char, offset: usize) {
        self.value.push(c);
        self.offsets.resize(self.value.len(), offset as u32);
    }

    pub(super) fn append(&mut self, other: &Self) {
        self.value += &other.value;
        self.offsets.extend(&other.offsets);
    }

    pub(super) fn replace_once(&mut self, old: &str, new: &str) {
        if let Some(start) = self.value.find(old) {
            self.value.replace_range(start..start + old.len(), new);
            self.offsets.splice(start..start + old.len(), vec![self.offsets[start]; new.len()]);
        }
    }
}

/// The value of a literal; `None` if it has fields to fill in, or never ends.
pub(super) fn decode(token: &Token) -> Option<Text> {
    let (prefix, quotes) = opening(token.text)?;
    let skipped = prefix.len() + quotes.len();
    let body = token.text[skipped..].strip_suffix(quotes)?;
    let (raw, has_fields) = (prefix.contains(['r', 'R']), prefix.contains(['f', 'F', 't', 'T']));
    let (mut text, mut index) = (Text::default(), 0);
    while let Some(c) = body[index..].chars().next() {
        let rest = &body[index + c.len_utf8()..];
        let (value, more) = match c {
            '{' | '}' if has_fields => (Some(c), rest.starts_with(c).then_some(1)?),
            '\\' if !raw => escape(rest)?,
            _ => (Some(c), 0),
        };
        if let Some(value) = value {
            text.push(value, token.start + skipped + index);
        }
        index += c.len_utf8() + more;
    }
    Some(text)
}

/// What a backslash before `rest` stands for, and how much of `rest` it takes.
fn escape(rest: &str) -> Option<(Option<char>, usize)> {
    let number = |digits: Option<&str>, radix| char::from_u32(u32::from_str_radix(digits?, radix).ok()?);
    let hex = |length: usize| Some((Some(number(rest.get(1..=length), 16)?), length + 1));
    match rest.chars().next()? {
        '\n' => Some((None, 1)),
        'x' => hex(2),
        'u' => hex(4),
        'U' => hex(8),
        // A character by its name can only be in a comment or a string, where any other does as well.
        'N' => Some((Some('\u{fffd}'), rest.find('}')? + 1)),
        '0'..='7' => {
            let length = rest.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
            Some((number(rest.get(..length), 8), length))
        }
        c => Some(match "\\'\"abfnrtv".find(c) {
            Some(index) => ("\\'\"\x07\x08\x0c\n\r\t\x0b".chars().nth(index), 1),
            None => (Some('\\'), 0),
        }),
    }
}
