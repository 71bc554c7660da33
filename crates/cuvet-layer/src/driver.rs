//! The real driver, and the questions that the layer asks it. None of them synchronises or allocates.

use std::ffi::{CString, c_char};
use std::ptr::null_mut;
use std::sync::OnceLock;

use cuvet_sys::*;

use crate::os;
use crate::plan::Plan;
use crate::report::{DRIVER_LINK, Gpu, Kind};
use crate::table::get_or_race;

pub(crate) struct Driver {
    pub(crate) table: Table,
    /// For each entry point, its address and its plan.
    pub(crate) entries: Box<[(usize, Plan)]>,
}

#[inline]
pub(crate) fn driver() -> &'static Driver {
    static DRIVER: OnceLock<Driver> = OnceLock::new();
    get_or_race(&DRIVER, || {
        let link = CString::new(DRIVER_LINK).unwrap_or_default();
        // SAFETY: the layer needs this library, so it is loaded and stays so; its exports are the driver's.
        let table = unsafe {
            let library = os::dlopen(link.as_ptr(), os::RTLD_LAZY);
            Table::from_lookup(&mut |entry| match library.is_null() {
                true => std::ptr::null(),
                false => os::dlsym(library, entry.c_symbol().as_ptr()),
            })
        };
        let entries =
            Entry::ALL.iter().map(|&entry| (table.address(entry) as usize, Plan::of(entry))).collect();
        Driver { table, entries }
    })
}

/// Calls a function of the driver that writes one value, through the parameter `$out`, and returns that value.
macro_rules! ask {
    ($out:ident => $function:ident($($arg:expr),*)) => {{
        let mut value = Default::default();
        let $out = &raw mut value;
        // SAFETY: the output points to a value of its type, and each handle is one that the driver has accepted.
        unsafe { $crate::driver::driver().table.$function($($arg),*) }.ok().map(|()| value)
    }};
}
pub(crate) use ask;

pub(crate) fn current_context() -> u64 {
    ask!(out => cuCtxGetCurrent(out)).map_or(0, |context: CUcontext| context.0 as u64)
}

pub(crate) fn current_device() -> Option<u32> {
    ask!(out => cuCtxGetDevice(out)).map(|device: i32| device as u32)
}

pub(crate) fn device_count() -> Option<u32> {
    ask!(out => cuDeviceGetCount(out)).map(|count: i32| count as u32)
}

/// The size of the allocation that holds `address`, if the driver knows one.
pub(crate) fn allocation_size(address: u64) -> Option<u64> {
    ask!(out => cuMemGetAddressRange_v2(null_mut(), out, address)).map(|size: usize| size as u64)
}

pub(crate) fn free_and_total_memory() -> Option<(u64, u64)> {
    let mut total = 0;
    ask!(out => cuMemGetInfo_v2(out, &raw mut total)).map(|free: usize| (free as u64, total as u64))
}

pub(crate) fn is_capturing(stream: u64) -> bool {
    ask!(out => cuStreamIsCapturing(CUstream(stream as usize), out)) != Some(CU_STREAM_CAPTURE_STATUS_NONE)
}

pub(crate) fn gpu(device: u32) -> Option<Gpu> {
    let device = device as i32;
    let mut name = [0u8; 128];
    // SAFETY: the buffer is longer than the length given.
    unsafe { driver().table.cuDeviceGetName(name.as_mut_ptr().cast(), 127, device) }.ok()?;
    let ids = (CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK..=CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK)
        .chain([
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS,
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
        ]);
    let attribute =
        |id| ask!(out => cuDeviceGetAttribute(out, id, device)).map(|value: i32| (id, value as u32));
    Some(Gpu { name: os::c_string(name.as_ptr() as u64)?, attributes: ids.filter_map(attribute).collect() })
}

/// A kernel's handle, which a launch may give as either kind.
#[derive(Clone, Copy)]
pub(crate) enum Launchable {
    Function(CUfunction),
    Kernel(CUkernel),
}

impl Launchable {
    /// If the layer did not see the handle made, only the driver can tell its kind.
    pub(crate) fn new(handle: u64, kind: Option<Kind>) -> Self {
        let (function, kernel) =
            (Self::Function(CUfunction(handle as usize)), Self::Kernel(CUkernel(handle as usize)));
        match kind {
            Some(Kind::Kernel) => kernel,
            Some(_) => function,
            None if function.symbol().is_some() => function,
            None => kernel,
        }
    }

    pub(crate) fn symbol(self) -> Option<String> {
        let name: *const c_char = match self {
            Self::Function(function) => ask!(out => cuFuncGetName(out, function)),
            Self::Kernel(kernel) => ask!(out => cuKernelGetName(out, kernel)),
        }?;
        os::c_string(name as u64)
    }

    /// The offset and size of each parameter. Drivers tell from CUDA 12.4.
    pub(crate) fn params(self) -> Option<Vec<(u32, u32)>> {
        let table = &driver().table;
        let mut params = Vec::new();
        loop {
            let (mut offset, mut size) = (0, 0);
            // SAFETY: the driver has accepted the handle, and both outputs are valid.
            let outcome = unsafe {
                match self {
                    Self::Function(function) => {
                        table.cuFuncGetParamInfo(function, params.len(), &mut offset, &mut size)
                    }
                    Self::Kernel(kernel) => {
                        table.cuKernelGetParamInfo(kernel, params.len(), &mut offset, &mut size)
                    }
                }
            };
            match outcome {
                Ok(()) => params.push((offset as u32, size as u32)),
                Err(error) => return (error.code() == CUresult::INVALID_VALUE).then_some(params),
            }
        }
    }

    pub(crate) fn attributes(self) -> Vec<(u32, u32)> {
        let attribute = |id| {
            let value: i32 = match self {
                Self::Function(function) => ask!(out => cuFuncGetAttribute(out, id, function)),
                Self::Kernel(kernel) => {
                    ask!(out => cuKernelGetAttribute(out, id, kernel, current_device()? as i32))
                }
            }?;
            Some((id, value as u32))
        };
        (0..=CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES).filter_map(attribute).collect()
    }
}
