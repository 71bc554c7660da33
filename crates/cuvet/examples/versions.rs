//! The versions of the driver and its GPUs, and an export table.

use cuvet::{Driver, TableId};

fn main() -> cuvet::Result<()> {
    let driver = Driver::load()?;
    println!("the driver supports CUDA {}", driver.version());
    for device in driver.devices()? {
        let (name, capability) = (device.name()?, device.compute_capability()?);
        println!("device {}: {name}, compute capability {capability}", device.ordinal());
    }

    // An export table is named by a UUID, not by a version.
    let table = driver.export_table(TableId::RUNTIME_INTERFACE)?;
    println!("table {} is at {table:p}\n", TableId::RUNTIME_INTERFACE);
    println!("{}", driver.export_table(TableId([7; 16])).unwrap_err());
    Ok(())
}
