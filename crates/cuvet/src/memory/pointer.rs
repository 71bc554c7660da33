//! Raw device addresses.

use std::ffi::c_void;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

/// A device address with no owner and no length: a C `T*`.
///
/// It can be a kernel's argument, a field of a `#[repr(C)]` struct, or an element of a [`Buffer`](crate::Buffer).
/// A launch checks its type, but not what it points to; [`Context::borrow`](crate::Context::borrow) does that.
#[repr(transparent)]
pub struct DevicePtr<T = c_void>(u64, PhantomData<fn() -> T>);

impl DevicePtr {
    /// The null pointer, which fits any pointer parameter.
    pub const NULL: Self = Self::new(0);
}

impl<T> DevicePtr<T> {
    /// The pointer with this address, a `CUdeviceptr`.
    pub const fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// Its address, a `CUdeviceptr`.
    pub const fn address(self) -> u64 {
        self.0
    }

    /// The same address, with another element type.
    pub const fn cast<U>(self) -> DevicePtr<U> {
        DevicePtr::new(self.0)
    }
}

/// From a `CUdeviceptr`, or from PyTorch's `data_ptr()`.
impl<T> From<u64> for DevicePtr<T> {
    fn from(address: u64) -> Self {
        Self::new(address)
    }
}

/// From a pointer of the runtime API.
impl<T> From<*const T> for DevicePtr<T> {
    fn from(pointer: *const T) -> Self {
        Self::new(pointer.expose_provenance() as u64)
    }
}

/// From a pointer of the runtime API.
impl<T> From<*mut T> for DevicePtr<T> {
    fn from(pointer: *mut T) -> Self {
        pointer.cast_const().into()
    }
}

impl<T> From<DevicePtr<T>> for u64 {
    fn from(pointer: DevicePtr<T>) -> Self {
        pointer.0
    }
}

// Derives would demand the same traits of `T`.
impl<T> Clone for DevicePtr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for DevicePtr<T> {}

impl<T> PartialEq for DevicePtr<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for DevicePtr<T> {}

impl<T> Hash for DevicePtr<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T> fmt::Debug for DevicePtr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

// SAFETY: it is a transparent `u64`, and the host never reads through it.
unsafe impl<T> Zeroable for DevicePtr<T> {}
// SAFETY: as above.
unsafe impl<T: 'static> Pod for DevicePtr<T> {}
