//! From a log as it was saved to plain text.

/// Bytes that are copied as they are.
const PLAIN: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = b' ';
    while byte <= b'~' {
        table[byte as usize] = byte != b'\\';
        byte += 1;
    }
    table[b'\n' as usize] = true;
    table
};

const LONGEST_FOLDER: usize = 64;
/// More than any escape needs to see of what follows it.
const LOOKAHEAD: usize = 600;

/// Takes out colours, stray bytes, escapes, typographic quotes and repeated spaces.
///
/// The log's own lines end in `\n`. A break within one, from a progress bar or an escaped `\n`, becomes `\r`.
#[derive(Default)]
pub(crate) struct Cleaner {
    /// How much has been written since the last backslash of a Windows path.
    since_path: Option<usize>,
}

impl Cleaner {
    /// Appends to `out`, and returns how much of `text` is done. Unless it is the last, its end must wait.
    pub(crate) fn clean(&mut self, text: &str, last: bool, out: &mut String) -> usize {
        let held = if last { 0 } else { LOOKAHEAD };
        let mut path_end = self.since_path.map(|since| out.len() - since);
        let mut rest = text;
        while rest.len() > held {
            let mut previous = out.as_bytes().last().copied().unwrap_or(b' ');
            let ready = &rest.as_bytes()[..rest.len() - held];
            let special = ready.iter().position(|&byte| {
                let repeats = (byte == b' ') & (previous == b' ');
                previous = byte;
                repeats | !PLAIN[usize::from(byte)]
            });
            let (plain, tail) = rest.split_at(special.unwrap_or(ready.len()));
            out.push_str(plain);
            rest = if special.is_some() { rewrite(tail, out, &mut path_end) } else { tail };
        }
        self.since_path = path_end.map(|end| out.len() - end).filter(|&since| since < LONGEST_FOLDER);
        text.len() - rest.len()
    }
}

/// Writes what the first character stands for, and returns what follows it.
fn rewrite<'a>(text: &'a str, out: &mut String, path_end: &mut Option<usize>) -> &'a str {
    let mut chars = text.chars();
    let Some(character) = chars.next() else { return text };
    let rest = chars.as_str();
    match character {
        '\x1b' => return after_escape_sequence(rest),
        '\\' => return unescape(rest, out, path_end),
        '\r' if rest.starts_with('\n') => {}
        '\r' => out.push('\r'),
        '‘' | '’' => out.push('\''),
        '“' | '”' => out.push('"'),
        '\u{fffd}' | '\u{feff}' | '\u{200b}' => {}
        // Rich draws a box around tracebacks.
        _ if character.is_whitespace() || character == '│' => {
            push_space(out);
            return rest.trim_start_matches(' ');
        }
        _ if character.is_control() => {}
        _ => out.push(character),
    }
    rest
}

fn push_space(out: &mut String) {
    if !out.ends_with(' ') {
        out.push(' ');
    }
}

/// What follows a terminal's control sequence, given what follows its escape character.
fn after_escape_sequence(rest: &str) -> &str {
    let within = |text: &str, is_last: fn(u8) -> bool| text.bytes().take(512).position(is_last);
    let length = match rest.as_bytes().first() {
        Some(b'[') => within(&rest[1..], |byte| !(b' '..=b'?').contains(&byte))
            .filter(|&last| (b'@'..=b'~').contains(&rest.as_bytes()[last + 1]))
            .map(|last| last + 2),
        // A link or a title ends at a bell or at the next sequence.
        Some(b']') => within(rest, |byte| matches!(byte, 0x07 | 0x1b | b'\n')),
        Some(b'\\') => Some(1),
        Some(b'(') if rest.starts_with("(B") => Some(2),
        _ => None,
    };
    &rest[length.unwrap_or(0)..]
}

/// Writes what a backslash stands for, and returns what follows it.
fn unescape<'a>(rest: &'a str, out: &mut String, path_end: &mut Option<usize>) -> &'a str {
    for escape in ["x1b[", "u001b[", "033["] {
        if rest.starts_with(escape) {
            return after_escape_sequence(&rest[escape.len() - 1..]);
        }
    }
    for quote in ["xe2\\x80\\x98", "xe2\\x80\\x99", "u2018", "u2019"] {
        if let Some(after) = rest.strip_prefix(quote) {
            out.push('\'');
            return after;
        }
    }
    let bytes = rest.as_bytes();
    let names_file = bytes.get(1).is_some_and(u8::is_ascii_lowercase) && in_path(out, *path_end);
    match bytes.first() {
        Some(&quoted @ (b'\\' | b'"' | b'\'')) => out.push(char::from(quoted)),
        Some(b'n') if !names_file => out.push('\r'),
        Some(b'r') if rest.starts_with("r\\n") => {}
        Some(b't') if !names_file && out.ends_with(['\r', ' ']) => push_space(out),
        _ => {
            out.push('\\');
            *path_end = Some(out.len());
            return rest;
        }
    }
    &rest[1..]
}

/// Whether the text ends in a drive or a folder, so that `\numba` goes on with the path.
fn in_path(out: &str, path_end: Option<usize>) -> bool {
    let is_drive = matches!(out.as_bytes(), [.., b' ' | b'"' | b'\'' | b'\n', b'A'..=b'Z' | b'a'..=b'z', b':'] | [_, b':']);
    let last_part = path_end.map(|start| &out[start..]).filter(|part| part.len() < LONGEST_FOLDER);
    let is_file = |part: &str| {
        part.rsplit_once('.')
            .is_some_and(|(stem, end)| !stem.is_empty() && end.starts_with(char::is_alphabetic))
    };
    is_drive
        || last_part.is_some_and(|part| !part.contains([' ', '\n', '\r', '"', '\'', ':']) && !is_file(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clean(log: &[u8]) -> String {
        let mut out = String::new();
        Cleaner::default().clean(&encoding_rs::UTF_8.decode(log).0, true, &mut out);
        out
    }

    #[test]
    fn decoration_is_removed() {
        assert_eq!(clean(b"\x1b[1;31merror\x1b[0m\x1b[K:  \t a\xff\0b\r\n"), "error: ab\n");
        assert_eq!(clean("‘a’ \x1b]8;;file\x1b\\b\x1b]8;;\x07".as_bytes()), "'a' b");
        assert_eq!(clean(b"\xff\xfea\0\r\0\n\0"), "a\n");
    }

    #[test]
    fn escapes_are_told_from_windows_paths() {
        assert_eq!(
            clean(br#"b'a\r\nnvcc \"C\" C:\\x\\numba\nb\x1b[0m'"#),
            "b'a\rnvcc \"C\" C:\\x\\numba\rb'"
        );
        let path = r"C:\new\torch\lib\nvrtc64_120_0.dll";
        assert_eq!(clean(path.as_bytes()), path);
        assert_eq!(clean(br"app\main.py\npytorch"), "app\\main.py\rpytorch");
    }
}
