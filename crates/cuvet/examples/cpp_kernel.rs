//! Launches C++ kernels of `kernels.cubin` by their source names. `kernels.cu` says how to build it.

use cuvet::{Buffer, Context, Launch, Module};

fn main() -> cuvet::Result<()> {
    let context = Context::primary(0)?;
    let module = Module::load(&context, "kernels.cubin")?;
    let squares = module.kernel("myns::myKernelCPlus")?;
    let scale = module.kernel("scale<float>")?;
    println!("{} is {}", squares.signature(), squares.symbol());

    let mut data = Buffer::<f32>::zeroed(&context, 4)?;
    // SAFETY: both kernels stay within the four elements that they are told of.
    unsafe {
        squares.launch(Launch::new(1, 32), (&mut data, 4))?;
        scale.launch(Launch::new(1, 32), (&mut data, 0.5f32, 4usize))?;
    }
    println!("{:?}\n", data.to_vec()?);

    println!("{}", module.kernel("scale").unwrap_err());
    Ok(())
}
