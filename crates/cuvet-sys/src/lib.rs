//! Internal to cuvet: the CUDA driver's entry points, types and result codes.
//!
//! [`entry_points!`] is the one list from which the [`Table`] of functions, the [`Entry`] names, the validation
//! layer's wrappers and the test driver all follow. Nothing is linked: [`Table::load`] opens the driver at run time.

#![allow(non_camel_case_types, non_snake_case)]

mod constants;
mod entry;
#[cfg(test)]
mod header_tests;
mod list;
mod result;
mod table;
mod types;

pub use constants::*;
pub use entry::Entry;
pub use result::CUresult;
pub use table::{CallError, DRIVER_FILE, LoadError, Table};
pub use types::*;
