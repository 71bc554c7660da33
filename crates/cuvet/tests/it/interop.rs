//! Working beside the CUDA runtime and cudarc, which need a real driver.

use std::ffi::c_void;

use cudarc::driver::{CudaContext, DevicePtr as _};
use cuvet::{Context, Launch, Module, Stream};

use crate::rig::Rig;

#[test]
#[ignore = "needs a GPU"]
fn the_running_programs_own_globals_are_reached() -> cuvet::Result<()> {
    let rig = Rig::gpu();
    let library =
        Box::leak(Box::new(unsafe { libloading::Library::new(rig.file("libkernels.so")) }.unwrap()));
    let function = unsafe { library.get::<extern "C" fn() -> *mut c_void>("held_function") }.unwrap()();
    let their_count = unsafe { library.get::<extern "C" fn() -> i32>("held_launch_count") }.unwrap();

    rig.load("libkernels.so")?.global::<i32>("launch_count")?.write(1)?;
    assert_eq!(their_count(), 100);

    let live = unsafe { Module::live(&Context::current()?, function) }?;
    for live in [live.clone(), live.with_names_from(rig.file("libkernels.so"))?] {
        live.global::<i32>("launch_count")?.write(7)?;
        live.global::<[f32; 3]>("physics::gravity")?;
        assert_eq!(live.kernels().count(), 15);
        assert_eq!(live.kernel("scale<double>")?.checks(), cuvet::Checks::Types);
        unsafe { live.kernel("fill")?.launch(Launch::new(1, 1), (cuvet::DevicePtr::NULL, 0)) }?;
        assert_eq!(their_count(), 8);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn cudarcs_context_stream_and_memory_can_be_used() -> cuvet::Result<()> {
    let theirs = CudaContext::new(0).unwrap();
    let their_stream = theirs.new_stream().unwrap();
    let their_data = their_stream.clone_htod(&[1.0f32, 2.0]).unwrap();

    let context = Context::current()?;
    assert_eq!(context.to_string(), "the primary context of device 0");
    assert_eq!(context.as_raw(), theirs.cu_ctx().cast());
    let scale = Rig::gpu().module().kernel("scale<float>")?;
    unsafe {
        let stream = Stream::from_raw(&context, their_stream.cu_stream().cast())?;
        let data = context.borrow_mut::<f32>(their_data.device_ptr(&their_stream).0, 2)?;
        scale.launch(Launch::new(1, 2).stream(&stream), (data, 3.0f32, 2))?;
    }
    assert_eq!(their_stream.clone_dtoh(&their_data).unwrap(), [3.0, 6.0]);
    Ok(())
}
