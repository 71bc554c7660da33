//! Internal to cuvet: starts a program behind the validation layer and collects its findings.
//!
//! The layer writes facts to a file for each process. This crate tails those files, finds the source lines, tells
//! probes from mistakes, and asks the rules.

#![cfg(target_os = "linux")]

mod folder;
mod judge;
mod places;
mod report;
mod signals;
mod source;
mod supervisor;
mod symbols;

pub use cuvet_layer::report::{Settings, rank};
pub use report::{Observer, ProcessSummary, Report};
pub use signals::{assume_default_pipe_action, end_like};
pub use supervisor::{Error, run};
