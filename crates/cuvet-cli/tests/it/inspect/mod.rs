//! `cuvet inspect`.
