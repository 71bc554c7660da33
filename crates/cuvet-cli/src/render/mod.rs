//! Findings as text, JSON and SARIF: one file a format.

pub(crate) mod json;
pub(crate) mod sarif;
pub(crate) mod table;
pub(crate) mod text;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default().bold();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default().bold();

/// `text` in a style. [`print_text`] removes styles where they are not wanted.
pub(crate) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Writes styled text to standard output, with colours only on a terminal.
pub(crate) fn print_text(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let choice = anstream::AutoStream::choice(&io::stdout());
    let stdout: Box<dyn Write> = Box::new(BufWriter::with_capacity(1 << 16, io::stdout()));
    finish(anstream::AutoStream::new(stdout, choice), write)
}

/// Like [`print_text`], for megabytes, from which removing the styles takes long. `write` is told whether to use any.
pub(crate) fn print_long_text(write: impl FnOnce(&mut dyn Write, bool) -> io::Result<()>) -> io::Result<()> {
    match anstream::AutoStream::choice(&io::stdout()) {
        anstream::ColorChoice::Never => print_data(|out| write(out, false)),
        _ => print_text(|out| write(out, true)),
    }
}

/// Writes JSON or SARIF to standard output.
pub(crate) fn print_data(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    finish(BufWriter::with_capacity(1 << 16, io::stdout().lock()), write)
}

/// A reader that has gone away, as `head` does, is no failure and changes no exit status.
fn finish(mut out: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
