//! The models of `cuvet-host`, against the real things.

#![cfg(target_os = "linux")]

mod installations;
mod loader;
mod packages;
