//! Source files as text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Generated sources reach a few megabytes.
pub(crate) const LARGEST: usize = 64 << 20;

/// The content of a source file.
pub struct TextFile {
    /// Its text, with `\n` between lines and no byte-order mark.
    pub text: String,
    /// Whether a compiler that opens the file reads the same text.
    pub plain: bool,
}

/// Reads a source file of at most 64 MiB.
pub fn read_text(path: &Path) -> io::Result<TextFile> {
    let file = File::open(path)?;
    let regular = file.metadata()?.is_file();
    let mut bytes = Vec::new();
    file.take(LARGEST as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > LARGEST {
        return Err(io::Error::other("it is larger than 64 MiB, the limit for a source"));
    }
    let (text, encoding, _) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(io::Error::other("it holds zero bytes, so it is not source text"));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    Ok(TextFile { text, plain: regular && encoding == encoding_rs::UTF_8 })
}

/// The folder that holds a file: `.` for a bare name.
pub(crate) fn folder_of(file: &str) -> &Path {
    Path::new(file).parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Bytes from a compiler, as text.
pub(crate) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// The line and the column in characters, both from 1, of a byte offset.
pub(crate) fn position(text: &str, offset: usize) -> (u32, u32) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = memchr::memchr_iter(b'\n', before.as_bytes()).count();
    let column = before.rsplit('\n').next().unwrap_or(before).chars().count();
    (line as u32 + 1, column as u32 + 1)
}

/// The byte offset of a line and column; past the end of either, the nearest.
pub(crate) fn offset(text: &str, line: u32, column: u32) -> usize {
    let start: usize = text.split_inclusive('\n').take(line.saturating_sub(1) as usize).map(str::len).sum();
    let chars = text[start..].chars().take_while(|c| *c != '\n').take(column.saturating_sub(1) as usize);
    start + chars.map(char::len_utf8).sum::<usize>()
}

/// A line by its number, from 1.
pub(crate) fn line(text: &str, number: u32) -> Option<&str> {
    text.lines().nth(number.checked_sub(1)? as usize)
}
