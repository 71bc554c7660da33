use crate::machine::facts::numbers;
use crate::machine::{LibraryCopy, Reason, Resolution};
use crate::phrase::listed_up_to;
use crate::{Finding, Severity};

crate::rule! {
    /// `LD_LIBRARY_PATH` or `LD_PRELOAD` puts other CUDA libraries in front of those that came with a package.
    ///
    /// Both variables beat a run path, so a toolkit's folder on `LD_LIBRARY_PATH` replaces the libraries that a
    /// wheel was tested with. Within a major version that often works, and this is a note. An older cuDNN is a
    /// warning: PyTorch and JAX refuse it at start-up. A copy that lacks a symbol is `missing-symbol`.
    ///
    /// Wheels and conda packages need no CUDA folder on `LD_LIBRARY_PATH`.
    pub(in crate::machine) static SHADOWED_LIBRARY = Note("shadowed-library");
}

pub(super) fn check<'a>(resolutions: impl IntoIterator<Item = &'a Resolution>) -> Vec<Finding> {
    let mut by_fix = std::collections::BTreeMap::<_, Vec<_>>::new();
    for Resolution { name, loaded, shadowed, .. } in resolutions {
        let forced =
            loaded.as_ref().filter(|copy| matches!(copy.reason, Reason::LdLibraryPath | Reason::Preload));
        let own = shadowed
            .iter()
            .find(|copy| matches!(copy.reason, Reason::Rpath | Reason::Runpath | Reason::Package));
        if let (Some(forced), Some(own)) = (forced, own)
            && (forced.version.is_none() || forced.version != own.version)
        {
            by_fix.entry(forced.removal()).or_default().push((name, forced, own));
        }
    }
    let findings = by_fix.into_iter().map(|(fix, mut group)| {
        let refused = |(name, forced, own): &(&String, &LibraryCopy, &LibraryCopy)| {
            name.starts_with("libcudnn.")
                && release(forced).zip(release(own)).is_some_and(|(forced, own)| forced < own)
        };
        group.sort_by_key(|entry| !refused(entry));
        let names = listed_up_to(3, group.iter().map(|(name, ..)| name));
        SHADOWED_LIBRARY
            .finding(format!("{} shadows the package's own {names}", group[0].1.folder()))
            .with_severity(if refused(&group[0]) { Severity::Warning } else { Severity::Note })
            .note(format!("{} loads in place of {}", group[0].1, group[0].2))
            .help(format!("if it gives trouble, {fix}"))
    });
    findings.collect()
}

/// The major and minor number.
fn release(copy: &LibraryCopy) -> Option<[u32; 2]> {
    numbers(copy.version.as_ref()?).first_chunk().copied()
}
