use crate::{Finding, Severity};

crate::rule! {
    /// The process crashed inside a driver call.
    ///
    /// The driver trusts handles and host pointers. It crashes on a destroyed or made-up handle, on a host buffer that is
    /// too short, and on a `kernelParams` array that has too few entries or holds values rather than their addresses.
    /// If cuvet cannot learn how a child process ended, the finding is a note.
    ///
    /// Check the call's arguments. For its stack, run `cuvet run -- gdb --args PROGRAM`.
    pub static DRIVER_CRASH = Error("driver-crash");
}

/// The process ended inside `call`, of `kernel` if that is a launch, by `signal` if that is known.
pub fn driver_crash(call: &str, kernel: Option<&str>, signal: Option<&str>) -> Finding {
    let inside =
        format!("inside `{call}`{}", kernel.map(|kernel| format!(" of `{kernel}`")).unwrap_or_default());
    let Some(signal) = signal else {
        return DRIVER_CRASH
            .finding(format!("the process crashed or was killed {inside}"))
            .with_severity(Severity::Note);
    };
    DRIVER_CRASH.finding(format!("the process crashed with {signal} {inside}")).help(match call {
        _ if call.starts_with("cuLaunch") => {
            "check the stream, and that `kernelParams` holds the address of every argument"
        }
        _ if call.starts_with("cuMemcpy") => "check that the host buffer exists and is as long as the copy",
        _ => "check the call's handles and pointers",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_end_is_only_a_note() {
        assert_eq!(driver_crash("cuMemcpyHtoD", None, None).severity, Severity::Note);
        insta::assert_snapshot!(driver_crash("cuLaunchKernel", Some("fill"), Some("SIGSEGV")));
    }
}
