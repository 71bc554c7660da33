//! Rules about device code in files: whether it loads on a GPU and driver.

mod unreadable_file;

pub use unreadable_file::{UNREADABLE_FILE, unreadable_file};

use crate::Rule;

pub(crate) static RULES: &[&Rule] = &[&UNREADABLE_FILE];
