//! What CUDA's errors mean, and how to find them in a log. Nothing here reads a file or calls the driver.
//!
//! Internal to cuvet: this interface changes without notice.

#![forbid(unsafe_code)]

pub mod api;
