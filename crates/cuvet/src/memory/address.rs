//! What an address is, and borrowing memory by its address.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::panic::Location;
use std::sync::{Mutex, PoisonError};

use bytemuck::Pod;
use cuvet_rules::phrase::{bytes, counted, grouped};
use cuvet_rules::{Finding, history, usage};
use cuvet_sys::*;

use super::{host, type_name};
use crate::error::refuse;
use crate::{Context, DevicePtr, Driver, Error, Result, View, ViewMut};

/// The allocation that holds an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AddressRange {
    /// Its first address.
    pub base: u64,
    /// Its size in bytes.
    pub size: usize,
    /// The ordinal of its device.
    pub device: u32,
    /// Whether it is managed memory, which the host can use too.
    pub managed: bool,
}

impl Driver {
    /// The allocation that holds `address`, whoever made it. It needs no current context.
    ///
    /// `address` is a `CUdeviceptr` or a [`DevicePtr`]. The driver knows only its own allocations: for a tensor
    /// from a caching allocator this is the whole cached block, and for virtual memory the reserved range.
    ///
    /// # Errors
    ///
    /// What the address is instead: `null-pointer`, `host-pointer`, `freed-pointer` if it was one of the last
    /// 256 [`Buffer`](crate::Buffer)s dropped, or `unknown-pointer`.
    pub fn address_range(self, address: impl Into<u64>) -> Result<AddressRange> {
        Ok(self.locate(address.into())?.0)
    }

    /// The allocation, and its context if it has one: pools and virtual memory belong to the device.
    fn locate(self, address: u64) -> Result<(AddressRange, CUcontext)> {
        if address == 0 {
            let finding = history::NULL_POINTER.finding("the pointer is null");
            return Err(Error::new(
                finding.help("check the result of the allocation that should have set it"),
            ));
        }
        // The driver writes 4 or 8 bytes of each, and leaves those of an unknown address as they are.
        let mut values = [0u64; 7];
        let mut attributes = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_CONTEXT,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_MAPPED,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let mut places = values.each_mut().map(|value| std::ptr::from_mut(value).cast::<c_void>());
        // SAFETY: both arrays have seven entries, and no attribute is larger than its place.
        self.check(unsafe {
            self.0.calls.cuPointerGetAttributes(7, attributes.as_mut_ptr(), places.as_mut_ptr(), address)
        })?;
        let [memory_type, context, device, managed, mapped, base, size] = values;
        let range = AddressRange { base, size: size as usize, device: device as u32, managed: managed != 0 };
        match memory_type as u32 {
            CU_MEMORYTYPE_HOST if !range.managed => Err(Error::new(
                host_pointer(address)
                    .note(format!("it lies in {} of pinned memory at {base:#x}", bytes(size))),
            )),
            _ if memory_type == 0 || mapped == 0 => Err(Error::new(self.not_allocated(address))),
            _ => Ok((range, CUcontext(context as usize))),
        }
    }

    fn not_allocated(self, address: u64) -> Finding {
        if let Some((base, size, place)) = self.0.freed.find(address) {
            return history::FREED_POINTER
                .finding(format!("{address:#x} points into freed memory"))
                .note(format!(
                    "the buffer of {} at {base:#x}, allocated at {}:{}, has been dropped",
                    bytes(size),
                    place.file(),
                    place.line()
                ))
                .help("keep the buffer for as long as its address is in use");
        }
        if host::is_host_memory(address) {
            return host_pointer(address);
        }
        history::UNKNOWN_POINTER
            .finding(format!("{address:#x} is not allocated"))
            .note("it was never allocated, other code has freed it, or it went with its context")
            .note("for this the driver says \"named symbol not found\" (500), though no symbol is involved")
            .help("run the program under `cuvet run`, which knows the history of every address")
    }
}

fn host_pointer(address: u64) -> Finding {
    history::HOST_POINTER
        .finding(format!("{address:#x} is host memory, not device memory"))
        .help("copy the data to the device first, and pass that address")
}

impl Context {
    /// Borrows `len` elements of other code's device memory, such as a PyTorch tensor, to read.
    ///
    /// # Errors
    ///
    /// Those of [`Driver::address_range`]; `foreign-context` if the memory is of another context or device;
    /// `out-of-bounds` if its allocation ends sooner; `size-mismatch` if it is misaligned. A caching allocator's
    /// blocks are larger than its tensors, so a wrong length can pass.
    ///
    /// # Safety
    ///
    /// The memory must stay allocated while the view lives, and until the work queued on it has finished. If it
    /// is managed memory, no Rust reference to it may be in use meanwhile.
    pub unsafe fn borrow<T: Pod>(&self, pointer: impl Into<DevicePtr<T>>, len: usize) -> Result<View<'_, T>> {
        let address = pointer.into().address();
        let _entered = self.enter()?;
        let wanted = (len as u64).saturating_mul(size_of::<T>() as u64);
        // An empty tensor's pointer is null, or one past another's end.
        if wanted == 0 {
            return Ok(View::new(self, address, len));
        }
        let (range, owner) = self.driver().locate(address)?;
        if !range.managed {
            self.require_memory(address, range.device, owner)?;
        }
        refuse(usage::misaligned(address, &type_name::<T>(), align_of::<T>() as u64))?;
        let room = (range.base + range.size as u64).saturating_sub(address);
        // A reserved range of virtual memory need not be mapped to its end.
        if wanted > room || self.driver().locate(address + wanted - 1).is_err() {
            let asked = format!("{} of type `{}`", counted(len, "element"), type_name::<T>());
            let rest = match wanted > room {
                true => format!("its allocation ends after {}", grouped(room)),
                false => "not all of them are mapped".into(),
            };
            let finding = history::OUT_OF_BOUNDS
                .finding(format!("{asked} at {address:#x} need {} bytes, but {rest}", grouped(wanted)))
                .note(format!("the allocation has {} from {:#x}", bytes(range.size as u64), range.base));
            return Err(Error::new(
                finding.help("check the element type, and that the length counts elements, not bytes"),
            ));
        }
        Ok(View::new(self, address, len))
    }

    /// As [`borrow`](Self::borrow), to read and to write.
    ///
    /// # Safety
    ///
    /// As for [`borrow`](Self::borrow), and the memory's owner must allow it to be overwritten.
    pub unsafe fn borrow_mut<T: Pod>(
        &self,
        pointer: impl Into<DevicePtr<T>>,
        len: usize,
    ) -> Result<ViewMut<'_, T>> {
        // SAFETY: the caller vouches for the same.
        unsafe { self.borrow(pointer, len) }.map(ViewMut::new)
    }
}

/// A buffer's address, size and place of allocation.
type Freed = (u64, u64, &'static Location<'static>);

/// The buffers dropped last, so that a stale address can be named as one.
#[derive(Default)]
pub(crate) struct FreedList(Mutex<VecDeque<Freed>>);

impl FreedList {
    const KEPT: usize = 256;

    pub(crate) fn add(&self, address: u64, size: usize, place: &'static Location<'static>) {
        let mut list = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        list.truncate(Self::KEPT - 1);
        list.push_front((address, size as u64, place));
    }

    fn find(&self, address: u64) -> Option<Freed> {
        let list = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        list.iter().copied().find(|&(base, size, _)| (base..base + size).contains(&address))
    }
}
