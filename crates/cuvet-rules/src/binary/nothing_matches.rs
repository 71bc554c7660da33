//! The findings of a filter that leaves nothing.

use std::collections::BTreeSet;

use cuvet_image::Arch;

use crate::Finding;
use crate::phrase::listed;

crate::rule! {
    /// `cuvet inspect` found device code, but none that `--name` or `--arch` asks for.
    ///
    /// A name is matched whole, with or without its namespaces, template arguments and parameters; `*` stands for
    /// any text. A template exists only for the arguments that it was instantiated with, and the compiler may
    /// remove a `static` kernel that nothing launches.
    ///
    /// `cuvet inspect --symbols` lists what there is.
    pub(super) static NOTHING_MATCHES = Error("nothing-matches");
}

/// No kernel or global is called `asked`.
pub fn name(asked: &str, nearest: &[&str]) -> Finding {
    let nearest = (!nearest.is_empty())
        .then(|| format!("nearest: {}", listed(nearest.iter().map(|name| format!("`{name}`")))));
    NOTHING_MATCHES
        .finding(format!("no kernel or global matches `{asked}`"))
        .notes(nearest)
        .help("`*` stands for any text; --symbols lists all")
}

/// No image is for the architectures asked.
pub fn architecture(asked: &[Arch], present: &BTreeSet<Arch>) -> Finding {
    let finding = NOTHING_MATCHES
        .finding(format!("there is no image for {}", listed(asked)))
        .note(format!("the images are for {}", listed(present)));
    finding.with_severity(crate::Severity::Note)
}
