//! GPUs.

use std::ffi::CStr;
use std::fmt;

use cuvet_image::Arch;
use cuvet_rules::usage::{self, Limits};
use cuvet_sys::*;

use crate::{Driver, Error, Result, Version};

/// One GPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Device {
    pub(crate) driver: Driver,
    pub(crate) handle: CUdevice,
    ordinal: u32,
}

impl Driver {
    /// The GPU of this ordinal, counted from 0 among those that `CUDA_VISIBLE_DEVICES` leaves visible.
    ///
    /// # Errors
    ///
    /// `no-such-device` if there are fewer.
    pub fn device(self, ordinal: u32) -> Result<Device> {
        let count = self.device_count()?;
        if ordinal >= count {
            return Err(Error::new(usage::no_such_device(ordinal.into(), count)));
        }
        let mut handle = 0;
        // SAFETY: the pointer is to a local.
        self.check(unsafe { self.0.calls.cuDeviceGet(&mut handle, ordinal as i32) })?;
        Ok(Device { driver: self, handle, ordinal })
    }
}

impl Device {
    /// Its number, as `cudaSetDevice` and PyTorch's `cuda:N` count.
    pub fn ordinal(self) -> u32 {
        self.ordinal
    }

    /// Its product name, such as `NVIDIA H100 80GB HBM3`.
    pub fn name(self) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: the length is within the buffer.
        self.driver.check(unsafe {
            self.driver.0.calls.cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.handle)
        })?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    /// Its compute capability: 9.0 for `sm_90`.
    pub fn compute_capability(self) -> Result<Version> {
        let major = self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? as u16;
        let minor = self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)? as u16;
        Ok(Version { major, minor })
    }

    /// The bytes of memory that it has.
    pub fn total_memory(self) -> Result<usize> {
        let mut bytes = 0;
        // SAFETY: the pointer is to a local.
        self.driver.check(unsafe { self.driver.0.calls.cuDeviceTotalMem_v2(&mut bytes, self.handle) })?;
        Ok(bytes)
    }

    /// The number of its multiprocessors, by which persistent kernels size their grid.
    pub fn multiprocessors(self) -> Result<u32> {
        Ok(self.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32)
    }

    /// The driver that runs it.
    pub fn driver(self) -> Driver {
        self.driver
    }

    pub(crate) fn arch(self) -> Result<Arch> {
        self.compute_capability().map(|capability| Arch::new(10 * capability.major + capability.minor))
    }

    pub(crate) fn limits(self) -> Result<Limits> {
        let sides = |x| Ok::<_, Error>([self.attribute(x)?, self.attribute(x + 1)?, self.attribute(x + 2)?]);
        let opt_in = self.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        Ok(Limits {
            grid: sides(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            block: sides(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            device_threads: self.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            opt_in_shared: Some(opt_in.max(self.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?)),
            ..Limits::default()
        })
    }

    fn attribute(self, attribute: u32) -> Result<u64> {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        let result = unsafe { self.driver.0.calls.cuDeviceGetAttribute(&mut value, attribute, self.handle) };
        self.driver.check(result)?;
        Ok(value as u64)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.ordinal)
    }
}
