use super::Event;
use crate::Finding;

crate::rule! {
    /// An entry point from before CUDA 3.2 was called.
    ///
    /// `cuda.h` renames calls such as `cuMemAlloc` to `cuMemAlloc_v2`. Code that looks the plain name up with `dlsym` or
    /// `ctypes` gets the old function, whose pointers have 32 bits. It fails in a modern context with error 201, and
    /// modern calls fail in a context that the old `cuCtxCreate` made.
    ///
    /// Look up the name with `_v2`, or ask `cuGetProcAddress`, which chooses by version.
    pub static LEGACY_ENTRY_POINT = Error("legacy-entry-point");
}

/// `call` failed. It is itself the legacy function, unless `context` is the legacy call that made its context.
pub fn legacy_entry_point(call: &str, context: Option<&Event>) -> Finding {
    let finding = match context {
        Some(made) => LEGACY_ENTRY_POINT
            .finding(format!("`{call}` cannot work in a context that the 32-bit `{}` made", made.call))
            .note(format!("the context was created {made}")),
        None => LEGACY_ENTRY_POINT
            .finding(format!("the symbol `{call}` is the 32-bit function from before CUDA 3.2")),
    };
    let legacy = context.map_or(call, |made| &made.call);
    finding.help(format!("look up `{legacy}_v2`, which `cuda.h` substitutes, or use `cuGetProcAddress`"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::samples::*;

    #[test]
    fn the_modern_symbol_is_named() {
        let context = legacy_entry_point("cuMemAlloc", Some(&event("cuCtxCreate", 3, "solver")));
        insta::assert_snapshot!(format!("{}\n{context}", legacy_entry_point("cuMemAlloc", None)));
    }
}
