use super::report::driver_name;
use crate::Finding;
use crate::compat::Target;

crate::rule! {
    /// The code for this GPU is compressed in a way that the driver cannot read.
    ///
    /// `--compress-mode=size` and `balance` use zstd, which needs driver 550; older drivers report an invalid
    /// kernel image. `--concat` compresses images in groups. Driver 580 does not see into a group, and gives error
    /// 209 as if its images were absent; driver 615 is reported to load them.
    ///
    /// Build with `--compress-mode=speed` and without `--concat`, or update the driver.
    pub(super) static UNSUPPORTED_COMPRESSION = Error("unsupported-compression");
}

pub(super) fn zstd(target: &Target) -> Finding {
    UNSUPPORTED_COMPRESSION
        .finding(format!(
            "the code for {} is compressed with zstd, which {} cannot read",
            target.gpu,
            driver_name(target)
        ))
        .note("loading it gives error 200, \"device kernel image is invalid\"")
        .help("install driver 550 or newer")
        .help("or rebuild with `--compress-mode=speed`")
}

pub(super) fn grouped(target: &Target) -> Finding {
    UNSUPPORTED_COMPRESSION
        .finding(format!(
            "the code for {} lies in a `--concat` group, which {} does not see into",
            target.gpu,
            driver_name(target)
        ))
        .note("loading it gives error 209, \"no kernel image is available for execution on the device\"")
        .help("rebuild without `--concat`")
        .help("or install driver 615 or newer")
}
