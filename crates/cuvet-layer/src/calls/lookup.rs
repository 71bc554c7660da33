//! Starting the driver and finding its functions.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use cuvet_sys::Entry;

use super::Call;
use crate::driver::{ask, driver};
use crate::exports::wrapper_address;
use crate::report::{Bytes, Detail};
use crate::table::{mix, mix_text};
use crate::{os, thread};

pub(super) fn init(call: &mut Call) {
    call.process.shared.initialised.store(true, Relaxed);
    if call.forward()
        && call.process.initialised.get().is_none()
        && call.process.initialised.set(call.site()).is_ok()
    {
        ask!(out => cuLogsRegisterCallback(Some(thread::receive_log), null_mut(), out));
    }
}

/// A runtime that is too new for the driver asks this and gives up, with no call failing.
pub(super) fn driver_version(call: &mut Call) {
    if call.forward() && call.process.initialised.get().is_none() {
        call.report(0, |_| Detail::None);
    }
}

/// The real driver chooses among versions and per-thread variants; its answer is swapped for that one's wrapper.
pub(super) fn proc_address(call: &mut Call) {
    if !call.forward() {
        return call.failed(mix_text(&os::c_string(call.args[0]).unwrap_or_default()), |_| Detail::None);
    }
    let found = call.output(1) as usize;
    let entries =
        || Entry::ALL.iter().zip(&driver().entries).filter(|(_, (real, _))| *real == found).map(|it| *it.0);
    let entry = match entries().count() {
        _ if found == 0 => None,
        0 | 1 => entries().next(),
        // A linker may have merged functions whose code is the same.
        _ => os::c_string(call.args[0]).and_then(|name| entries().find(|entry| entry.name() == name)),
    };
    if let Some(entry) = entry {
        // SAFETY: the driver has just written its answer there.
        unsafe { (call.args[1] as *mut usize).write_unaligned(wrapper_address(entry)) };
    }
}

pub(super) fn export_table(call: &mut Call) {
    if !call.forward() && os::is_readable(call.args[1]) {
        // SAFETY: the driver has just read this UUID.
        let id = unsafe { (call.args[1] as *const [u8; 16]).read() };
        call.failed(id.map(u64::from).into_iter().fold(1, mix), |_| Detail::ExportTable(Bytes(id.to_vec())));
    }
}
