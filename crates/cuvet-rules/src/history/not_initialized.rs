use crate::Finding;

crate::rule! {
    /// The driver API was used before `cuInit`.
    ///
    /// The CUDA runtime initialises the driver by itself, at its first call. Code that uses the driver API alone must do
    /// so, and also code that runs before any runtime call, such as a static constructor.
    ///
    /// Call `cuInit(0)` first. Calling it again does no harm.
    pub static NOT_INITIALIZED = Error("not-initialized");
}

/// `call` failed, and `cuInit` has not been called in this process.
pub fn not_initialized(call: &str) -> Finding {
    NOT_INITIALIZED
        .finding(format!("`{call}` needs the driver to be initialised, and `cuInit` was never called"))
        .help("call `cuInit(0)` before any other driver call")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_missing_call_is_named() {
        insta::assert_snapshot!(not_initialized("cuDeviceGet"));
    }
}
