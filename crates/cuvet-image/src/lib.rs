//! Reads CUDA device code: bytes in; modules, images, kernels, globals and C++ names out.
//!
//! Internal to cuvet: this interface changes without notice.

#![forbid(unsafe_code)]

mod arch;
pub mod linkage;
pub mod names;
mod version;

pub use arch::{Arch, Suffix};
pub use version::Version;
