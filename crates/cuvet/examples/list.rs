//! Loads a file's device code on the first GPU, and lists its kernels and globals.

use cuvet::{Context, Module};

fn main() -> cuvet::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("kernels.cubin".into());
    let module = Module::load(&Context::primary(0)?, path)?;
    for kernel in module.kernels() {
        println!("kernel {kernel}");
    }
    for global in module.globals() {
        println!("global {global}");
    }
    Ok(())
}
