//! The `no-context` rule, in PyCUDA's words.

use crate::Finding;
use crate::history::NO_CONTEXT;

/// Explains a PyCUDA call that failed for want of a context. `thread` names a thread other than the main one.
pub fn missing_context(call: &str, thread: Option<&str>) -> Finding {
    let finding = NO_CONTEXT.finding(format!("`{call}` needs a context, but this thread has no context"));
    match thread {
        Some(thread) => finding
            .note(format!("this is thread `{thread}`; a context is current only on the thread that made or pushed it"))
            .help("push one in this thread first, as in `pycuda.autoinit.context.push()`, and `pop()` it before the thread ends"),
        None => finding.help("`import pycuda.autoinit` first, or push a context that was popped: `context.push()`"),
    }
}
