//! What a live, a freed and a never-allocated pointer are, and what a failed allocation says.

use cuvet::{Buffer, Context, Driver};

fn main() -> cuvet::Result<()> {
    let (driver, context) = (Driver::load()?, Context::primary(0)?);
    let buffer = Buffer::<f32>::zeroed(&context, 256)?;
    let pointer = buffer.slice(16..)?.as_ptr();

    let range = driver.address_range(pointer)?;
    println!("{pointer:?} lies in {} bytes at {:#x}\n", range.size, range.base);

    drop(buffer);
    println!("{}\n", driver.address_range(pointer).unwrap_err());
    println!("{}\n", driver.address_range(0x5c_a1ab_1e00_u64).unwrap_err());
    println!("{}", Buffer::<u8>::zeroed(&context, 1 << 44).unwrap_err());
    Ok(())
}
