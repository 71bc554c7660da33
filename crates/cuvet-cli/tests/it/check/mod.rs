//! `cuvet check`.
