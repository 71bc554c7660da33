//! `cuvet run`.
