use super::{Event, Kind, Use};
use crate::Finding;
use crate::phrase::bytes;

crate::rule! {
    /// A call was given a null pointer or a null handle.
    ///
    /// The usual cause is an earlier allocation, load or lookup that failed and whose result was never checked. The
    /// finding names a failed allocation if there was one.
    ///
    /// Check the result of every call that produces a pointer or a handle.
    pub static NULL_POINTER = Error("null-pointer");
}

/// `failed` is the size and the call of the latest allocation that failed.
pub fn null_pointer(pointer: &Use, failed: Option<(u64, &Event)>) -> Option<Finding> {
    let finding = (pointer.address == 0)
        .then(|| NULL_POINTER.finding(format!("{} is a null pointer", pointer.what)))?;
    Some(match failed {
        Some((size, event)) => finding
            .note(format!("an allocation of {} failed earlier: `{}`{}", bytes(size), event.call, event.place))
            .help("check that allocation's result before using its pointer"),
        None => finding.help("allocate the memory first, and check the allocation's result"),
    })
}

/// `call` was given a null handle of this kind.
pub fn null_handle(call: &str, kind: Kind) -> Finding {
    NULL_POINTER
        .finding(format!("the {kind} given to `{call}` is a null handle"))
        .help(format!("check the result of the call that should have produced the {kind}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::samples::*;

    #[test]
    fn a_null_pointer_is_traced_to_the_failed_allocation() {
        assert_eq!(null_pointer(&argument(0), None), None);
        let failed = event("cudaMalloc", 3, "solver");
        insta::assert_snapshot!(
            null_pointer(&Use { address: 0, ..argument(0) }, Some((1 << 44, &failed))).unwrap()
        );
    }
}
