//! `cuvet explain`.
