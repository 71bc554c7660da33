//! Just enough of C++'s tokens to find a word, align two lines and cut at brackets.

use std::ops::Range;

/// A word, number, literal or single sign; with `whole_directives`, also a preprocessor line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Token<'a> {
    pub(crate) text: &'a str,
    pub(crate) start: usize,
}

impl Token<'_> {
    pub(crate) fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub(crate) fn is_word(&self) -> bool {
        self.text.starts_with(is_word)
    }
}

pub(crate) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The tokens of `source`, without comments.
pub(crate) fn tokens(source: &str, whole_directives: bool) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut start = 0;
    while let Some(first) = source[start..].chars().next() {
        let rest = &source[start..];
        let (length, counts) = match first {
            _ if first.is_whitespace() => (first.len_utf8(), false),
            '/' if rest.starts_with("//") => (logical_line(rest), false),
            '/' if rest.starts_with("/*") => (rest[2..].find("*/").map_or(rest.len(), |end| end + 4), false),
            '#' if whole_directives => (directive(rest), true),
            'R' if rest.starts_with("R\"") => (raw_string(rest).unwrap_or(1), true),
            '"' | '\'' => (quoted(rest, first), true),
            '0'..='9' => (rest.find(|c| !is_word(c) && c != '.' && c != '\'').unwrap_or(rest.len()), true),
            _ if is_word(first) => (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true),
            _ => (first.len_utf8(), true),
        };
        if counts {
            tokens.push(Token { text: &rest[..length], start });
        }
        start += length;
    }
    tokens
}

fn logical_line(text: &str) -> usize {
    let mut ends = text.match_indices('\n').map(|(end, _)| end);
    ends.find(|end| !text[..*end].trim_end_matches('\r').ends_with('\\')).unwrap_or(text.len())
}

/// A directive ends with its line, or where a comment starts that goes on beyond the line.
fn directive(text: &str) -> usize {
    let line = &text[..logical_line(text)];
    line.rfind("/*").filter(|open| !line[*open..].contains("*/")).unwrap_or(line.len())
}

fn raw_string(text: &str) -> Option<usize> {
    let open = text.bytes().take(19).position(|byte| byte == b'(')?;
    let close = format!("){}\"", &text[2..open]);
    Some(text[open..].find(&close).map_or(text.len(), |end| open + end + close.len()))
}

fn quoted(text: &str, quote: char) -> usize {
    let mut chars = text.char_indices().skip(1);
    while let Some((index, c)) = chars.next() {
        match c {
            '\\' => drop(chars.next()),
            '\n' => return index,
            _ if c == quote => return index + 1,
            _ => {}
        }
    }
    text.len()
}

/// Whether the source is a whole program.
pub fn defines_main(source: &str) -> bool {
    let is_main = |three: &[Token]| {
        matches!(three[0].text, "int" | "auto" | "void") && three[1].text == "main" && three[2].text == "("
    };
    source.contains("main") && tokens(source, true).windows(3).any(is_main)
}

/// The qualified name of each namespace that the source opens.
pub(crate) fn namespaces(source: &str) -> Vec<String> {
    let tokens = tokens(source, true);
    let (mut open, mut found) = (Vec::<String>::new(), Vec::new());
    for (index, token) in tokens.iter().enumerate() {
        match token.text {
            "}" => drop(open.pop()),
            "{" => {
                let head =
                    tokens[..index].iter().rev().take_while(|token| token.is_word() || token.text == ":");
                let name = head.clone().position(|token| token.text == "namespace");
                let name = name.map(|length| tokens[index - length..index].iter().map(|token| token.text));
                let name: String = name.into_iter().flatten().collect();
                let outer = open.last().cloned().unwrap_or_default();
                let path =
                    if name.is_empty() || open.len() > 64 { outer } else { format!("{outer}::{name}") };
                if !name.is_empty() {
                    found.push(path.clone());
                }
                open.push(path);
            }
            _ => {}
        }
    }
    found.sort();
    found.dedup();
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn main_counts_only_as_code() {
        assert!(defines_main("int\nmain (void) {}"));
        assert!(!defines_main(
            "// int main()\n/* int main() */ auto s = R\"x(\" int main() )x\"; int domain();"
        ));
    }

    #[test]
    fn namespaces_nest() {
        let source =
            "namespace a { void f() {} namespace b::c { } namespace { } } using namespace a; struct d {};";
        assert_eq!(namespaces(source), ["::a", "::a::b::c"]);
    }
}
