//! Columns of text.

use std::io::{self, Write};

use super::{DIM, paint};

/// Writes indented columns under a header. A title that starts with `>` is aligned right, with its column.
pub(crate) fn write(out: &mut dyn Write, titles: &[&str], rows: &[Vec<String>]) -> io::Result<()> {
    let width =
        |cell: &str| anstream::adapter::strip_str(cell).map(|text| text.chars().count()).sum::<usize>();
    let header: Vec<String> = titles.iter().map(|title| paint(DIM, title.trim_start_matches('>'))).collect();
    let lines = || std::iter::once(&header).chain(rows);
    let widths: Vec<usize> =
        (0..titles.len()).map(|column| lines().map(|row| width(&row[column])).max().unwrap_or(0)).collect();
    for row in lines() {
        let mut line = String::new();
        for ((cell, title), room) in row.iter().zip(titles).zip(&widths) {
            let padding = " ".repeat(room - width(cell));
            line += &if title.starts_with('>') {
                format!("  {padding}{cell}")
            } else {
                format!("  {cell}{padding}")
            };
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
