use crate::Finding;

crate::rule! {
    /// The loader finds no CUDA driver library.
    ///
    /// `libcuda.so.1` (`nvcuda.dll` on Windows) comes with NVIDIA's display driver. No toolkit, wheel or conda
    /// package replaces it. Without it the runtime reports error 35, "CUDA driver version is insufficient",
    /// although there is no driver version at all.
    ///
    /// Install the driver on the host. A container gets the host's libraries when it is started with
    /// `--gpus all`; WSL gets them from the Windows driver.
    pub static NO_DRIVER = Error("no-driver");
}

/// The finding for a driver library that could not be opened; `cause` is what the loader said.
pub fn no_driver(cause: &str) -> Finding {
    NO_DRIVER
        .finding("the CUDA driver library cannot be loaded")
        .note(cause)
        .note("it comes with NVIDIA's display driver, not with a toolkit or a wheel")
        .help("install the driver; in a container, start it with `--gpus all`")
        .help("`cuvet doctor` says what this machine lacks")
}
