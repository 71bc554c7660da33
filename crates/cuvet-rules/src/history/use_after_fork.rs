use super::{Event, Place};
use crate::Finding;

crate::rule! {
    /// A forked child used CUDA after its parent had initialised it.
    ///
    /// The driver's state does not survive `fork`, and the child cannot initialise it anew: every call fails with
    /// error 3. Even asking for the number of devices initialises the driver.
    ///
    /// Fork before the first CUDA call, or start the child with `exec`. In Python, use the `spawn` start method.
    pub static USE_AFTER_FORK = Error("use-after-fork");
}

/// `call` failed in a child of the process `parent`.
pub fn use_after_fork(call: &str, parent: u32, initialised: &Event, forked: &Place) -> Finding {
    USE_AFTER_FORK
        .finding(format!("`{call}` was called in a child that was forked after CUDA had been initialised"))
        .note(format!("process {parent} initialised the driver {initialised}"))
        .note(format!("it then forked{forked}"))
        .help("fork before the first CUDA call, or `exec` in the child; in Python, use the `spawn` start method")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::samples::*;

    #[test]
    fn both_places_in_the_parent_are_named() {
        insta::assert_snapshot!(use_after_fork(
            "cudaMalloc",
            40,
            &event("cudaSetDevice", 3, "solver"),
            &event("fork", 9, "solver").place
        ));
    }
}
