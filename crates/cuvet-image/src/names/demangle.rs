//! Symbols to text, within limits.

use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// The longest symbol that is read. PyTorch's longest has 2,301 bytes.
const LONGEST_SYMBOL: usize = 16 << 10;
/// The longest text. Back-references let a short symbol stand for an exponentially long name.
const LONGEST_TEXT: usize = 64 << 10;
const DEEPEST: u32 = 96;

/// Drops the `__nv_static_<n>_<module id of n bytes>_` that `-rdc` puts before names with internal linkage.
pub(super) fn without_static_prefix(symbol: &str) -> &str {
    let stripped = || {
        let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
        rest.get(length.parse::<usize>().ok()?..)?.strip_prefix('_').filter(|rest| !rest.is_empty())
    };
    stripped().unwrap_or(symbol)
}

/// The signature without its return type, or `None` if the symbol is not a readable C++ one.
pub(super) fn demangle(symbol: &str) -> Option<String> {
    if !symbol.starts_with("_Z") || symbol.len() > LONGEST_SYMBOL {
        return None;
    }
    // Compilers mark clones and internalised copies with a suffix after a dot.
    let mangled = symbol.split('.').next()?.as_bytes();
    let parsed = Symbol::new_with_options(mangled, &ParseOptions::default().recursion_limit(DEEPEST)).ok()?;
    let mut text = Bounded(String::with_capacity(2 * symbol.len()));
    let options = DemangleOptions::new().no_return_type().recursion_limit(2 * DEEPEST);
    parsed.structured_demangle(&mut text, &options).ok()?;
    Some(without_internal_scopes(text.0))
}

/// Whether a parameter pack is expanded under a modifier, as in `Ts*...`. The demangler then modifies the
/// last member only, so the types that it prints are wrong.
pub(super) fn expands_modified_pack(symbol: &str) -> bool {
    // An identifier can hold these letters too, but a real expansion follows a pack, which starts with `J`.
    let after_pack = symbol.split_once('J').map_or("", |(_, rest)| rest);
    let is_modifier = |c: char| c.is_ascii_digit() || c == 'r' || c.is_ascii_uppercase() && c != 'T';
    after_pack.split("Dp").skip(1).any(|pattern| pattern.starts_with(is_modifier))
}

/// Drops the `_INTERNAL_<hash>::` that nvcc wraps around a file's own names.
fn without_internal_scopes(text: String) -> String {
    const MARK: &str = "_INTERNAL_";
    if !text.contains(MARK) {
        return text;
    }
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut kept = String::with_capacity(text.len());
    for piece in text.split_inclusive("::") {
        let scope = piece.strip_suffix("::").unwrap_or_default();
        let before = scope.trim_end_matches(is_word);
        kept += if scope[before.len()..].starts_with(MARK) { before } else { piece };
    }
    kept
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > LONGEST_TEXT {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}
