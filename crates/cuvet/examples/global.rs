//! Reads and writes a `__device__` variable of `kernels.cubin`, which `kernels.cu` says how to build.

use cuvet::{Context, Launch, Module};

fn main() -> cuvet::Result<()> {
    let module = Module::load(&Context::primary(0)?, "kernels.cubin")?;
    let counter = module.global::<i32>("counter")?;
    println!("it starts at {}", counter.read()?);

    counter.write(1000)?;
    // SAFETY: the kernel touches only its own variable.
    unsafe { module.kernel("count")?.launch(Launch::new(2, 32), ()) }?;
    println!("64 threads count it up to {}\n", counter.read()?);

    println!("{}", module.global::<i64>("counter").unwrap_err());
    Ok(())
}
