//! The rule catalogue.

use crate::{Finding, Severity, binary, compile, history, machine, usage};

/// A kind of finding, with its manual page. Define one with [`rule!`](crate::rule!).
#[derive(Debug)]
pub struct Rule {
    /// The stable name, as in `--allow no-kernel-image`.
    pub name: &'static str,
    /// The usual severity. A single finding may be weaker or stronger, by its evidence.
    pub severity: Severity,
    #[doc(hidden)]
    pub doc_lines: &'static [&'static str],
}

/// Defines a [`Rule`] whose doc comment is its manual page; the first paragraph is the summary.
#[macro_export]
macro_rules! rule {
    ($(#[doc = $line:literal])+ $vis:vis static $id:ident = $severity:ident($name:literal);) => {
        $(#[doc = $line])+
        $vis static $id: $crate::Rule =
            $crate::Rule { name: $name, severity: $crate::Severity::$severity, doc_lines: &[$($line),+] };
    };
}

impl Rule {
    /// The rule of this name, in any letter case and with `_` for `-`.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.trim().to_ascii_lowercase().replace('_', "-");
        catalogue().find(|rule| rule.name == name)
    }

    /// A finding of this rule. `message` is one sentence with the actual values, without a full stop.
    pub fn finding(&self, message: impl Into<String>) -> Finding {
        Finding::new(self.name, self.severity, message.into())
    }

    /// What the rule finds, in one sentence.
    pub fn summary(&self) -> String {
        self.lines().take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
    }

    /// The manual page, as Markdown.
    pub fn manual(&self) -> String {
        self.lines().collect::<Vec<_>>().join("\n")
    }

    fn lines(&self) -> impl Iterator<Item = &'static str> {
        self.doc_lines.iter().map(|line| line.strip_prefix(' ').unwrap_or(line))
    }
}

/// Every rule, family by family.
pub fn catalogue() -> impl Iterator<Item = &'static Rule> {
    [binary::RULES, machine::RULES, usage::RULES, history::RULES, compile::RULES]
        .into_iter()
        .flatten()
        .copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_has_a_name_of_its_own_and_a_manual() {
        for rule in catalogue() {
            assert!(std::ptr::eq(Rule::named(rule.name).unwrap(), rule), "{} is defined twice", rule.name);
            assert!(rule.summary().ends_with('.'), "{} needs a one-sentence summary", rule.name);
            assert!(rule.manual().len() > rule.summary().len() + 80, "{} needs a manual", rule.name);
        }
    }
}
