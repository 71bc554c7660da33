//! Rules about CUDA C++ sources and their compilers.

use crate::Rule;

pub(crate) static RULES: &[&Rule] = &[];
