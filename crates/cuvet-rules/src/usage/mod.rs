//! Rules about one use of a module: names, arguments and launch shapes.

use crate::Rule;

pub(crate) static RULES: &[&Rule] = &[];
