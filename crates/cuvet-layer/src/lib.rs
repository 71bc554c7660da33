//! Internal to cuvet: the stand-in `libcuda.so.1`.
//!
//! It forwards each call to the real driver, keeps the history of every object, and writes what looks wrong to a
//! file as a [`report::Incident`]. It only collects facts. The supervisor, in another process, finds the source lines,
//! decides what is a probe and asks the rules, so none of that code runs inside the program.
//!
//! With `--cfg carried` the wrappers are exported under the driver's names; without, this is an ordinary library
//! from which the supervisor takes the [`report`] types.

#![cfg(target_os = "linux")]

mod calls;
mod driver;
mod exports;
mod image;
mod memory;
mod objects;
mod os;
mod plan;
mod process;
mod python;
pub mod report;
mod shadow;
mod stack;
mod table;
mod thread;
mod trace;

pub use exports::wrapper_address;
pub use plan::is_legacy;
