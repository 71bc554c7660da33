//! The machine that `check` judges against: this one, or a snapshot's.

use std::path::Path;

use anyhow::Context;
use cuvet_rules::binary::unsupported_gpu;
use cuvet_rules::compat::{Driver, Gpu};
use cuvet_rules::machine::{self, Machine};
use cuvet_rules::{Finding, Severity};

use crate::commands::doctor::snapshot;

/// What a machine brings to a check.
#[derive(Default)]
pub(super) struct Hardware {
    pub(super) gpus: Vec<Gpu>,
    pub(super) driver: Option<Driver>,
    /// Why programs would not reach a GPU there, whatever their code.
    pub(super) findings: Vec<Finding>,
}

impl Hardware {
    pub(super) fn of_snapshot(path: &Path) -> anyhow::Result<Self> {
        Ok(Self::of(&snapshot::read(path)?.machine))
    }

    /// Files are often checked where they are built, so a fault of this machine is no error of theirs.
    pub(super) fn of_this_machine() -> anyhow::Result<Self> {
        let machine = cuvet_host::driver_and_gpus(cuvet_host::probe::TIME_LIMIT)
            .context("cannot start the driver's probe; give the target with --gpu")?;
        let mut hardware = Self::of(&machine);
        let has_gpu = machine.system.has_gpu_node() || !hardware.gpus.is_empty();
        let is_chosen = |finding: &Finding| finding.rule == machine::STUB_DRIVER.name;
        hardware
            .findings
            .retain(|finding| has_gpu || machine.driver.interrupted.is_some() || is_chosen(finding));
        for finding in &mut hardware.findings {
            finding.severity = finding.severity.min(Severity::Warning);
        }
        Ok(hardware)
    }

    fn of(machine: &Machine) -> Self {
        let targets = machine.targets();
        // A driver that lists a GPU runs it. Tables that disagree are no guide to that driver.
        let is_known = targets.iter().all(|target| unsupported_gpu(target).is_none());
        Self {
            gpus: targets.into_iter().map(|target| target.gpu).collect(),
            driver: machine.known_driver().filter(|_| is_known),
            findings: machine::judge_driver(machine),
        }
    }
}
