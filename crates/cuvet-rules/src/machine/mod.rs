//! Rules about a machine, and about what lies between libraries.

mod libraries;
mod no_driver;
mod stub_driver;

pub use libraries::{CopyKind, LibraryCopy, Reason, Resolution};
pub use no_driver::{NO_DRIVER, no_driver};
pub use stub_driver::{STUB_DRIVER, stub_driver};

use crate::Rule;

pub(crate) static RULES: &[&Rule] = &[&NO_DRIVER, &STUB_DRIVER];
