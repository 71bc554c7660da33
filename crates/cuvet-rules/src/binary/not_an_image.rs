use cuvet_image::{Error, Format};

use crate::Finding;

crate::rule! {
    /// What was given to the driver as a module is not a cubin, PTX or a fatbin.
    ///
    /// `cuModuleLoad` and its relatives load compiled device code. They do not compile CUDA C++, and they do not
    /// look inside programs, libraries or objects. The driver gives error 200, "device kernel image is invalid".
    ///
    /// Compile the source first, and load the result:
    ///
    /// ```sh
    /// nvcc -cubin -arch=sm_90 kernels.cu -o kernels.cubin
    /// ```
    pub(super) static NOT_AN_IMAGE = Error("not-an-image");
}

/// Says what `bytes` are instead, or what is wrong with them.
pub fn not_an_image(bytes: &[u8], format: Format, fault: Option<&Error>) -> Finding {
    let is_text = bytes.iter().take(4096).all(|byte| !byte.is_ascii_control() || b"\t\n\r\0".contains(byte))
        && bytes.first() != Some(&0);
    match (format, fault) {
        _ if bytes.is_empty() => NOT_AN_IMAGE.finding("the image is empty").help("check that the file was built and read whole"),
        (Format::Fatbin | Format::Cubin | Format::Ptx, Some(fault)) => {
            NOT_AN_IMAGE.finding(format!("the {format} is damaged {fault}")).help("build it again, and read it whole, in binary mode")
        }
        (Format::Other, _) if is_text => NOT_AN_IMAGE
            .finding("this is source text, not a compiled image")
            .help("compile it with `nvcc -cubin -arch=native FILE.cu`, `cuvet compile FILE.cu -o FILE.cubin` or NVRTC, and load the result"),
        (Format::Other, _) => NOT_AN_IMAGE.finding("this is not a cubin, PTX or a fatbin").help("check the path or the pointer, and read the file in binary mode"),
        _ => NOT_AN_IMAGE
            .finding(format!("this is a host file ({format}), not an image"))
            .help("build with `nvcc -fatbin`, or take the images out with `cuvet inspect FILE --extract DIR`"),
    }
}
