use cuvet_image::names::Name;

use super::{SymbolKind, brief};
use crate::Finding;
use crate::phrase::{counted, grouped};

crate::rule! {
    /// A name fits several kernels or globals.
    ///
    /// Overloads, instances of a template, and namesakes in different namespaces share a short name. cuvet does
    /// not guess which one is meant.
    ///
    /// Add as much as it takes to tell them apart: the namespace (`physics::step`), the template arguments
    /// (`scale<float>`) or the parameters (`add(float*, int)`). A symbol always works.
    pub static AMBIGUOUS_NAME = Error("ambiguous-name");
}

/// Lists the symbols that `asked` fits.
pub fn ambiguous_name(asked: &str, kind: SymbolKind, symbols: &[&str]) -> Finding {
    const SHOWN: usize = 10;
    let shown = &symbols[..symbols.len().min(SHOWN)];
    let names: Vec<String> = shown.iter().map(|symbol| brief(Name::of(symbol).signature())).collect();
    let has_twin = |name: &String| names.iter().filter(|other| *other == name).count() > 1;
    let candidates = names.iter().zip(shown).map(|(name, symbol)| match has_twin(name) {
        true => format!("it could be `{name}`, whose symbol is `{symbol}`"),
        false => format!("it could be `{name}`"),
    });
    let rest = symbols.len() - shown.len();
    let finding = AMBIGUOUS_NAME
        .finding(format!("`{}` fits {}", brief(asked), counted(symbols.len(), &kind.to_string())))
        .notes(candidates)
        .notes((rest > 0).then(|| format!("or one of {} more", grouped(rest as u64))));
    finding.help(if symbols.windows(2).all(|pair| pair[0] == pair[1]) {
        "several source files define it, each a copy of its own: rename one, or load one file's code alone"
    } else if names.iter().any(has_twin) {
        "ask by symbol"
    } else {
        "add the namespace, template arguments or parameters that tell them apart"
    })
}
