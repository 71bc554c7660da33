use super::Object;
use crate::Finding;

crate::rule! {
    /// A thread that has no current context made a call that needs one.
    ///
    /// The current context belongs to a thread, and a new thread has none. The CUDA runtime makes the primary context
    /// current by itself; the driver API and PyCUDA do not.
    ///
    /// Call `cuCtxSetCurrent` or `cudaSetDevice` at the start of the thread. In PyCUDA, call `context.push()`.
    pub static NO_CONTEXT = Error("no-context");
}

/// `thread` made `call`; `others` are the threads that do have a context.
pub fn no_context(call: &str, thread: u32, others: &[(u32, Object)], python: bool) -> Finding {
    let finding = NO_CONTEXT
        .finding(format!("`{call}` needs a current context, and this thread has none"))
        .notes(others.iter().map(|(other, context)| {
            format!("this is thread {thread}; thread {other} has {}", context.describe())
        }));
    match others {
        _ if python => {
            finding.help("push a context on this thread (`context.push()` in PyCUDA), and pop it at the end")
        }
        [] => finding.help("make one current first: `cuDevicePrimaryCtxRetain`, then `cuCtxSetCurrent`"),
        _ => finding.help("call `cuCtxSetCurrent` with that context at the start of this thread"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::samples::*;

    #[test]
    fn the_thread_that_has_one_is_named() {
        insta::assert_snapshot!(no_context("cuMemAlloc", 12, &[(11, context(0x10, 0, "solver"))], false));
    }
}
