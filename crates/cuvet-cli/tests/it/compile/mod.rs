//! `cuvet compile`.
