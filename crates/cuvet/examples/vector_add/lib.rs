//! A shared library that adds vectors in its caller's device memory. `caller.cu` and `caller.py` use it.
//!
//! It creates no context, changes nobody's current one, and never resets a device.

use std::ffi::c_int;

use cuvet::{Context, Launch, Module};

/// Adds in the calling thread's current context. Returns 0, or prints the cause and returns 1.
///
/// # Safety
///
/// The three arrays must stay allocated, and be used by no other stream, until this returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vector_add(a: *const f32, b: *const f32, sum: *mut f32, n: usize) -> c_int {
    // SAFETY: the caller vouches for the arrays.
    status(Context::current().and_then(|context| unsafe { add(&context, a, b, sum, n) }))
}

/// As [`vector_add`], on a given device. This works on a thread that has never used CUDA.
///
/// # Safety
///
/// As for [`vector_add`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vector_add_on(
    device: u32,
    a: *const f32,
    b: *const f32,
    sum: *mut f32,
    n: usize,
) -> c_int {
    // SAFETY: the caller vouches for the arrays.
    status(Context::primary(device).and_then(|context| unsafe { add(&context, a, b, sum, n) }))
}

unsafe fn add(context: &Context, a: *const f32, b: *const f32, sum: *mut f32, n: usize) -> cuvet::Result<()> {
    if n == 0 {
        return Ok(());
    }
    // A library that is called often would keep the kernel, one for each context.
    let kernel = Module::from_bytes(context, include_str!("add.ptx"))?.kernel("add")?;
    // SAFETY: the caller keeps the arrays, and borrowing checks that each has `n` elements in this context.
    unsafe {
        let arguments = (context.borrow(a, n)?, context.borrow(b, n)?, context.borrow_mut(sum, n)?, n);
        kernel.launch(Launch::covering(n, 256), arguments)?;
    }
    context.synchronize()
}

fn status(result: cuvet::Result<()>) -> c_int {
    result.inspect_err(|error| eprintln!("{error}")).is_err().into()
}
