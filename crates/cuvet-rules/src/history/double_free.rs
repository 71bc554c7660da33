use super::{Allocation, Cause, Use, freed_pointer};
use crate::Finding;

crate::rule! {
    /// Memory was freed twice.
    ///
    /// If another allocation has been given the same address in between, the second free succeeds and frees that one
    /// instead. `cuvet run --quarantine` keeps addresses from being used again so soon.
    ///
    /// Give each allocation one owner. In C++, a class that frees in its destructor must not be copied.
    pub static DOUBLE_FREE = Error("double-free");
}

/// Judges a free of a pointer into `allocation`.
pub fn double_free(call: &str, address: u64, allocation: &Allocation) -> Option<Finding> {
    let end = allocation.end.as_ref()?;
    if end.cause != Cause::Itself {
        return freed_pointer(&Use { what: format!("the pointer given to `{call}`"), address }, allocation);
    }
    Some(
        DOUBLE_FREE
            .finding(format!("`{call}` frees memory that has already been freed"))
            .note(allocation.locate(address))
            .notes(end.note("first freed"))
            .help("free it once, and set the pointer to null afterwards"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::samples::*;

    #[test]
    fn the_first_free_is_fine_and_the_second_names_it() {
        assert_eq!(double_free("cudaFree", live().base, &live()), None);
        insta::assert_snapshot!(
            double_free("cudaFree", live().base, &ended(Cause::Itself, "cudaFree")).unwrap()
        );
    }
}
