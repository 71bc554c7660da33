use super::End;
use crate::Finding;

crate::rule! {
    /// A context, or something that went with it, was used after the context was destroyed.
    ///
    /// Destroying a context, or releasing the last reference to a primary one, frees all its memory, modules, streams
    /// and events, also while another context is current.
    ///
    /// Destroy a context only when nothing made in it is needed any more.
    pub static DESTROYED_CONTEXT = Error("destroyed-context");
}

pub(super) fn finding(message: String, origin: String, end: &End) -> Finding {
    DESTROYED_CONTEXT
        .finding(message)
        .note(origin)
        .notes(end.note("the context was destroyed"))
        .help("keep the context alive for as long as anything made in it is used")
}

#[cfg(test)]
mod tests {
    use crate::history::samples::*;
    use crate::history::*;

    #[test]
    fn memory_goes_with_its_context() {
        insta::assert_snapshot!(
            freed_pointer(&argument(0), &ended(Cause::ContextDestroyed, "cuCtxDestroy")).unwrap()
        );
    }
}
