//! Numbers, lists and foreign text, as messages write them.

use std::fmt::{self, Display, Write};

/// Text from a file or a program, displayed with control characters escaped so that it cannot steer a terminal.
pub struct Printable<'a>(pub &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // With no early exit, this looks at many bytes at once.
        if self.0.bytes().fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte)) {
            return f.pad(self.0);
        }
        let mut escaped = String::new();
        for c in self.0.chars() {
            let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || reorders {
                write!(escaped, "{}", c.escape_default())?
            } else {
                escaped.push(c)
            }
        }
        f.pad(&escaped)
    }
}

/// `1,024`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 kernel`, `2,048 kernels`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number as u64), if number == 1 { "" } else { "s" })
}

/// An exact count below a mebibyte (`4,096 bytes`), a rounded one from there (`1.5 GiB`, `16 TiB`).
pub fn bytes(count: u64) -> String {
    if count < 1 << 20 {
        return counted(count as usize, "byte");
    }
    let power = count.ilog2() / 10;
    let value = format!("{:.1}", count as f64 / (1u64 << (10 * power)) as f64);
    let unit = ["MiB", "GiB", "TiB", "PiB", "EiB"][power as usize - 2];
    format!("{} {unit}", value.trim_end_matches(".0"))
}

/// `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    listed_up_to(usize::MAX, items)
}

/// `a, b and 7 more`.
pub fn listed_up_to(most: usize, items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut words: Vec<String> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => {}
        rest => words.push(format!("{} more", grouped(rest as u64))),
    }
    match words.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => words.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_lists_read_as_prose() {
        assert_eq!(grouped(1_234_567), "1,234,567");
        assert_eq!(
            [bytes(1), bytes(4096), bytes(3 << 29), bytes(1 << 44)],
            ["1 byte", "4,096 bytes", "1.5 GiB", "16 TiB"]
        );
        assert_eq!(listed(["a", "b", "c"]), "a, b and c");
        assert_eq!(listed_up_to(2, 1..=9), "1, 2 and 7 more");
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(Printable("é\x1b[2J\n\u{9b}\u{202e}").to_string(), r"é\u{1b}[2J\n\u{9b}\u{202e}");
    }
}
