use super::{Cause, Kind, Object, destroyed_context, device_reset};
use crate::Finding;

crate::rule! {
    /// A stream, event, graph, module or kernel was used after it was destroyed.
    ///
    /// A handle is a pointer into the driver's memory. After the destruction the driver may return error 400, use
    /// another object that now lies there, or crash. A kernel's handle dies when its module is unloaded.
    ///
    /// Destroy an object after its last use. In C++, look for a copied owner whose destructor has already run.
    pub static DESTROYED_HANDLE = Error("destroyed-handle");
}

/// Judges a handle given to `call`. What went with its context gets that rule's finding.
pub fn destroyed_object(call: &str, object: &Object) -> Option<Finding> {
    let (end, subject, kind) = (object.end.as_ref()?, object.given_to(call), object.kind);
    let origin = format!("it is {}", object.describe());
    let subject = if kind == Kind::Context { format!("the context of `{call}`") } else { subject };
    let unloaded = end.cause == Cause::Unloaded || matches!(kind, Kind::Module | Kind::Library);
    Some(match end.cause {
        Cause::DeviceReset => device_reset::finding(&format!("{subject} was destroyed"), origin, end),
        _ if kind == Kind::Context => {
            destroyed_context::finding(format!("{subject} was destroyed"), origin, end)
        }
        Cause::ContextDestroyed => {
            destroyed_context::finding(format!("{subject} went with its context"), origin, end)
        }
        _ if unloaded => DESTROYED_HANDLE
            .finding(format!(
                "{subject} was unloaded{}",
                if kind == Kind::Kernel { " with its module" } else { "" }
            ))
            .note(origin)
            .notes(end.note("unloaded"))
            .help("keep the module loaded for as long as its kernels are used"),
        _ => DESTROYED_HANDLE
            .finding(format!("{subject} was destroyed"))
            .note(origin)
            .notes(end.note("destroyed"))
            .help(format!("destroy the {kind} after its last use")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::samples::*;

    #[test]
    fn only_a_destroyed_handle_is_reported() {
        let stream = Object {
            made: Some(event("cudaStreamCreate", 5, "solver")),
            ..Object::new(Kind::Stream, 0x5a10)
        };
        assert_eq!(destroyed_object("cudaLaunchKernel", &stream), None);
        let end = ended(Cause::Itself, "cudaStreamDestroy").end;
        insta::assert_snapshot!(destroyed_object("cudaLaunchKernel", &Object { end, ..stream }).unwrap());
    }
}
