//! Launches that cuvet refuses, of `kernels.cubin`, which `kernels.cu` says how to build.

use cuvet::{Buffer, Context, Launch, Module};

fn main() -> cuvet::Result<()> {
    let context = Context::primary(0)?;
    let scale = Module::load(&context, "kernels.cubin")?.kernel("scale<float>")?;
    let mut floats = Buffer::<f32>::zeroed(&context, 4)?;
    let mut doubles = Buffer::<f64>::zeroed(&context, 4)?;
    let launch = Launch::new(1, 32);

    // SAFETY: each of these is refused before it reaches the driver.
    let refused = unsafe {
        [
            scale.launch(launch, (&mut floats, 2.0f32)),
            scale.launch(launch, (&mut floats, 2.0, 4usize)),
            scale.launch(launch, (&mut doubles, 2.0f32, 4usize)),
            scale.launch(launch, (&mut floats, &doubles, 4usize)),
            scale.launch(Launch::new(1, 2048), (&mut floats, 2.0f32, 4usize)),
        ]
    };
    for result in refused {
        println!("{}\n", result.unwrap_err());
    }
    Ok(())
}
