//! PTX text as words and punctuation.

/// The tokens of a text, without comments.
#[derive(Clone)]
pub(super) struct Tokens<'a> {
    text: &'a str,
    position: usize,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, position: 0 }
    }

    pub(super) fn peek(&self) -> Option<&'a str> {
        self.clone().next()
    }

    /// Takes the next token if it is `expected`.
    pub(super) fn take_if(&mut self, expected: &str) -> bool {
        self.peek() == Some(expected) && self.next().is_some()
    }

    /// `cause`, with the line that has been reached.
    pub(super) fn error(&self, cause: &str) -> String {
        let line = 1 + memchr::memchr_iter(b'\n', &self.text.as_bytes()[..self.position]).count();
        format!("line {line}: {cause}")
    }

    /// Skips to the end of the block whose `{` was just taken. Bodies are most of a file, so they are not lexed.
    pub(super) fn skip_block(&mut self) -> Result<(), String> {
        let mut depth = 1usize;
        while let Some(distance) = memchr::memchr3(b'{', b'}', b'/', &self.text.as_bytes()[self.position..]) {
            self.position += distance;
            if self.skip_comment() {
                continue;
            }
            self.position += 1;
            match self.text.as_bytes()[self.position - 1] {
                b'{' => depth += 1,
                b'}' if depth == 1 => return Ok(()),
                b'}' => depth -= 1,
                _ => {}
            }
        }
        self.position = self.text.len();
        Err(self.error("the text is cut short inside a block"))
    }

    fn skip_comment(&mut self) -> bool {
        let rest = &self.text[self.position..];
        let length = match rest.as_bytes() {
            [b'/', b'/', ..] => memchr::memchr2(b'\n', b'\r', rest.as_bytes()),
            [b'/', b'*', ..] => rest[2..].find("*/").map(|end| end + 4),
            _ => return false,
        };
        self.position += length.unwrap_or(rest.len());
        true
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        loop {
            self.position = self.text.len() - self.text[self.position..].trim_start().len();
            if !self.skip_comment() {
                break;
            }
        }
        let rest = &self.text[self.position..];
        let first = rest.chars().next()?;
        let in_word = |c: char| !c.is_whitespace() && !"(){}[],;=/\"".contains(c);
        let length = match first {
            '"' => rest[1..].find('"').map(|end| end + 2),
            // Directives need no space between them, as in `.param.u64`.
            '.' => rest[1..].find(|c| c == '.' || !in_word(c)).map(|end| end + 1),
            _ if in_word(first) => rest.find(|c| !in_word(c)),
            _ => Some(first.len_utf8()),
        };
        let token = &rest[..length.unwrap_or(rest.len())];
        self.position += token.len();
        Some(token)
    }
}
