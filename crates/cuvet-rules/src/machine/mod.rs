//! Rules about a machine and the libraries that load on it.

use crate::Rule;

pub(crate) static RULES: &[&Rule] = &[];
