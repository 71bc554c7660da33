//! Facts about a machine: which library the loader picks, the driver, GPUs, toolkits and compilers.
//!
//! Internal to cuvet: this interface changes without notice.

mod files;
mod installation;
mod libcuda;
pub mod loader;
mod python;

pub use installation::{Installation, installations};
pub use libcuda::{DRIVER_LIBRARY, libcuda, real_libcuda};
pub use python::PythonEnvironment;
