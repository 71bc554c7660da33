use super::{Allocation, Cause, Memory, Use, destroyed_context, device_reset};
use crate::Finding;

crate::rule! {
    /// A pointer into freed memory was used.
    ///
    /// The driver accepts a launch on freed memory, and hands the address to the next allocation of that size, so the
    /// kernel silently corrupts other data. A kernel's argument is a warning, since the kernel might not use it; a copy
    /// is an error. Once the address has been handed out again the pointer looks valid: `cuvet run --quarantine`
    /// delays that.
    ///
    /// Keep the allocation alive until all work that uses it has been queued, and for a graph until its last replay.
    pub static FREED_POINTER = Error("freed-pointer");
}

/// Judges a pointer into `allocation`. Memory that went with its context gets that rule's finding.
pub fn freed_pointer(pointer: &Use, allocation: &Allocation) -> Option<Finding> {
    let (end, what) = (allocation.end.as_ref()?, &pointer.what);
    let origin = allocation.locate(pointer.address);
    Some(match end.cause {
        Cause::ContextDestroyed => destroyed_context::finding(
            format!("{what} points into memory that went with its context"),
            origin,
            end,
        ),
        Cause::DeviceReset => {
            device_reset::finding(&format!("{what} points into memory that was freed"), origin, end)
        }
        Cause::Unloaded => FREED_POINTER
            .finding(format!("{what} points to a variable whose module was unloaded"))
            .note(origin)
            .notes(end.note("unloaded"))
            .help("keep the module loaded, or look the variable up again after loading it anew"),
        Cause::Itself => FREED_POINTER
            .finding(format!("{what} points into freed memory"))
            .note(origin)
            .notes(end.note(if allocation.kind == Memory::Mapped { "unmapped" } else { "freed" }))
            .help("keep the allocation alive until its last use"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::samples::*;

    #[test]
    fn only_memory_that_has_ended_is_reported() {
        assert_eq!(freed_pointer(&argument(0), &live()), None);
        insta::assert_snapshot!(freed_pointer(&argument(64), &ended(Cause::Itself, "cudaFree")).unwrap());
    }
}
