//! Launches an `extern "C"` kernel from `kernels.cubin`, which `kernels.cu` says how to build.

use cuvet::{Buffer, Context, Launch, Module};

fn main() -> cuvet::Result<()> {
    let context = Context::primary(0)?;
    let add = Module::load(&context, "kernels.cubin")?.kernel("add")?;

    let a = Buffer::from_slice(&context, &[1.0f32, 2.0, 3.0])?;
    let b = Buffer::from_slice(&context, &[10.0f32, 20.0, 30.0])?;
    let mut sum = Buffer::<f32>::zeroed(&context, 3)?;
    // SAFETY: all three buffers hold the three floats that the kernel is told of.
    unsafe { add.launch(Launch::covering(3, 256), (&a, &b, &mut sum, 3)) }?;

    // An `extern "C"` symbol has no types, so only the count and sizes were checked.
    println!("{:?}, checked: {:?}", sum.to_vec()?, add.checks());
    Ok(())
}
