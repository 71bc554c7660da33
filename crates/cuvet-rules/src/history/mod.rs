//! Rules about a running program: its memory, contexts and calls.

use crate::Rule;

pub(crate) static RULES: &[&Rule] = &[];
