//! What lies between the examined files and the libraries that they load. It changes no verdict.

use cuvet_explain::api;
use cuvet_host::links::Unit;
use cuvet_host::loader::Loader;
use cuvet_image::Version;
use cuvet_rules::Finding;
use cuvet_rules::compat::{Driver, Target};
use cuvet_rules::machine::Links;

use crate::files::Input;

/// The CUDA version of the first driver that has `symbol`, if it is the driver's.
pub(crate) fn driver_table(symbol: &str) -> Option<Version> {
    api::function(symbol)?.since
}

/// The facts about one file, if it is a program or a shared library.
pub(crate) fn read(input: &Input<'_>) -> Option<Unit> {
    let mut unit = Unit::read(input.path, input.bytes, driver_table)?;
    let after_wheel = input.path.strip_prefix(&*input.disk.to_string_lossy());
    unit.member = after_wheel.and_then(|rest| rest.strip_prefix('!')).map(str::to_owned);
    Some(unit)
}

/// Follows the loader from each file. `here` says that they are to run on this machine.
pub(crate) fn follow(units: Vec<Unit>, here: bool) -> Links {
    cuvet_host::links::survey(units, Loader::of_this_machine(), here, driver_table)
}

/// What is wrong in itself, under this driver, and on each of these GPUs.
pub(crate) fn judge(links: &Links, targets: &[Target], driver: Option<&Driver>) -> Vec<Finding> {
    let mut findings = links.judge();
    findings.extend(driver.into_iter().flat_map(|driver| links.judge_for_driver(driver)));
    findings.extend(targets.iter().flat_map(|target| links.judge_for_gpu(&target.gpu)));
    findings
}
