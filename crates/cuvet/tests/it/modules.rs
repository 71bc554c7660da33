//! Loading device code, and finding names in it.

use std::fs;

use cuvet::{Buffer, Checks, Launch, Module, Origin};
use cuvet_rules::compat::{self, Outcome, Target};
use cuvet_sys::{CUfunction, CUmodule};
use cuvet_test_driver::Machine;

use crate::rig::{Rig, pointer};

const IMAGES: [&str; 4] = ["kernels.cubin", "kernels.ptx", "kernels.fatbin", "kernels.o"];

on_both! {
    fn every_kind_of_file_loads_and_runs(rig) {
        for name in IMAGES.into_iter().chain(["libkernels.so"]) {
            let module = rig.load(name)?;
            assert_eq!(module.origin(), Origin::Loaded);
            assert!(module.kernels().any(|kernel| kernel.signature() == "physics::integrate(float*, int)"), "{name}");
            assert!(module.globals().any(|global| (global.name(), global.size()) == ("physics::gravity", Some(12))));
            let mut out = Buffer::<i32>::zeroed(&rig.context, 1)?;
            for (kernel, value) in [("hidden", 7), ("local", 8)] {
                unsafe { module.kernel(kernel)?.launch(Launch::new(1, 1), (&mut out,)) }?;
                rig.computed(&out.to_vec()?, &[value]);
            }
        }
    }

    fn ptx_loads_as_editors_save_it(rig) {
        let text = fs::read_to_string(rig.file("portable.ptx")).unwrap();
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [format!("{text}\0").as_bytes(), marked.as_bytes(), &wide] {
            assert_eq!(Module::from_bytes(&rig.context, bytes)?.kernel("second")?.checks(), Checks::Types);
        }
        refused!(Module::from_bytes(&rig.context, text.replace("ret;", "\0ret;")), "not-an-image", "zero byte");
        // Bytes from `include_bytes!` have no alignment.
        let shifted = [&[0][..], &fs::read(rig.file("kernels.fatbin")).unwrap()].concat();
        Module::from_bytes(&rig.context, &shifted[1..])?.kernel("fill")?;
    }

    fn files_that_cannot_load_say_why(rig) {
        let error = refused!(rig.load("other.cubin"), "no-kernel-image", "other.cubin", "-gencode");
        assert_eq!(error.code(), Some(209));
        refused!(rig.load("stale.o"), "no-kernel-image", "-gencode");
        refused!(rig.load("future.ptx"), "ptx-too-new", "9.9");
        refused!(rig.load("other.ptx"), "no-kernel-image", "sm_121a");
        refused!(rig.load("source.cu"), "not-an-image", "source text", "nvcc");
        refused!(rig.load("absent.cubin"), "unreadable-file", "absent.cubin");
        refused!(Module::load(&rig.context, "/bin/sh"), "no-kernel-image", "holds no CUDA device code");
        refused!(Module::from_bytes(&rig.context, []), "not-an-image", "empty");
        for name in ["kernels.cubin", "kernels.fatbin"] {
            let bytes = fs::read(rig.file(name)).unwrap();
            for length in [40, bytes.len() / 2, bytes.len() - 9] {
                let error = refused!(Module::from_bytes(&rig.context, &bytes[..length]), "not-an-image", "damaged");
                assert_eq!(error.code(), None, "the driver must not see an image that is cut short");
            }
        }
    }

    fn the_verdict_agrees_with_what_loads(rig) {
        let capability = rig.context.device().compute_capability()?;
        let (arch, cuda) = (capability.to_string().parse().unwrap(), rig.driver.version().to_string().parse().unwrap());
        for name in IMAGES.into_iter().chain(["portable.ptx", "other.cubin", "stale.o", "future.ptx", "other.ptx"]) {
            let bytes = fs::read(rig.file(name)).unwrap();
            let expected = match compat::choose(&cuvet_image::scan(&bytes).modules[0], &Target::new(arch, cuda)).outcome {
                Outcome::Loads => None,
                Outcome::Fails(failure) => Some(failure.code()),
                undecided => panic!("{name}: {undecided:?}"),
            };
            assert_eq!(rig.load(name).err().map(|error| error.code().unwrap()), expected, "{name}");
        }
    }

    fn layouts_agree_with_the_driver(rig) {
        let (module, bytes) = (rig.module(), fs::read(rig.file("kernels.cubin")).unwrap());
        let kernels = cuvet_image::scan(&bytes).modules[0].images[0].symbols().unwrap().kernels;
        assert_eq!(kernels.len(), 15);
        for kernel in kernels {
            let function = CUfunction(module.kernel(&kernel.symbol)?.as_raw().addr());
            let param = |index| {
                let (mut offset, mut size) = (0, 0);
                unsafe { rig.raw.cuFuncGetParamInfo(function, index, &mut offset, &mut size) }.ok()?;
                Some((offset as u32, size as u32))
            };
            let theirs: Vec<_> = rig.context.with_current(|| (0..).map_while(param).collect())?;
            let ours: Vec<_> = kernel.params.iter().map(|param| (param.offset, param.size)).collect();
            assert_eq!(ours, theirs, "{}", kernel.symbol);
        }
    }

    fn kernels_are_found_by_source_name(rig) {
        let module = rig.module();
        for (name, symbol) in [
            ("integrate", "_ZN7physics9integrateEPfi"),
            ("_ZN7physics9integrateEPfi", "_ZN7physics9integrateEPfi"),
            ("scale < double >", "_Z5scaleIdEvPT_S0_i"),
            ("add(float*, float*, float*, size_t)", "_Z3addPfS_S_m"),
            ("add(const int32_t* a, const int32_t* b, int32_t* sum, uint32_t n)", "_Z3addPKiS0_Pij"),
        ] {
            assert_eq!(module.kernel(name)?.symbol(), symbol);
        }
        refused!(module.kernel("add"), "ambiguous-name", "`add(float*, float*, float*, unsigned long)`");
        refused!(module.kernel("_ZN7physics8integrateEPfi"), "symbol-not-found", "the nearest is `physics::integrate");
        refused!(module.kernel("scale<int>"), "symbol-not-found", "not instantiated", "scale<float>", "scale<double>");
        refused!(module.kernel("launch_count"), "symbol-not-found", "is a variable", "Module::global");
        refused!(module.kernel("fi\0ll"), "symbol-not-found");
    }

    fn a_library_is_one_module(rig) {
        let module = rig.load("libkernels.so")?;
        module.kernel("second")?;
        module.kernel("scale<float>")?;
        refused!(module.kernel("stale"), "symbol-not-found", "`stale(int*)` was compiled only for sm_");
        assert_eq!(module.raw_handles()?.len(), 2);
    }

    fn globals_are_typed_by_size(rig) {
        let module = rig.module();
        let count = module.global::<i32>("launch_count")?;
        rig.computed(&[count.read()?], &[100]);
        count.write(5)?;
        assert_eq!(count.read()?, 5);
        refused!(module.global::<i64>("launch_count"), "size-mismatch", "`launch_count` has 4 bytes", "`i64` has 8");
        refused!(module.global_slice::<f64>("gravity"), "size-mismatch", "12 bytes");
        refused!(module.global::<i32>("fill"), "symbol-not-found", "is a kernel");

        module.global::<f64>("shared_total")?.write(0.5)?;
        assert_eq!(module.global::<f64>("shared_total")?.read()?, 0.5);
        module.global::<[f32; 3]>("gravity")?.write([1.0, 2.0, 3.0])?;
        module.global_slice::<f32>("physics::gravity")?.slice_mut(2..)?.copy_from(&[10.0])?;
        let mut out = Buffer::<f32>::zeroed(&rig.context, 2)?;
        unsafe { module.kernel("integrate")?.launch(Launch::new(1, 2), (&mut out, 2)) }?;
        rig.computed(&out.to_vec()?, &[10.0, 11.0]);
    }

    fn a_live_module_shares_its_globals(rig) {
        let owner = rig.module();
        let live = unsafe { Module::live(&rig.context, owner.kernel("fill")?.as_raw()) }?;
        assert_eq!(live.origin(), Origin::Live);
        live.global::<i32>("launch_count")?.write(42)?;
        assert_eq!(owner.global::<i32>("launch_count")?.read()?, 42);
        assert_ne!(rig.module().global::<i32>("launch_count")?.read()?, 42);

        assert_eq!([live.kernel("fill")?.checks(), live.kernel("integrate")?.checks()], [Checks::Sizes, Checks::Types]);
        live.global::<[f32; 3]>("physics::gravity")?;
        refused!(live.global::<[f32; 3]>("gravity"), "symbol-not-found", "with_names_from");
        refused!(live.clone().with_names_from(rig.file("second.o")), "symbol-not-found", "second.o");
        live.with_names_from(rig.file("kernels.cubin"))?.global::<[f32; 3]>("gravity")?;
        assert_eq!(owner.global::<i32>("launch_count")?.read()?, 42, "dropping a live module unloads nothing");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_jit_log_comes_with_a_failure() {
    let error = refused!(Rig::gpu().load("broken.ptx"), "call-failed", "the driver says: ptxas", "line");
    assert_eq!(error.code(), Some(218));
}

#[test]
fn a_live_module_on_an_old_driver_is_unchecked_until_its_file_is_named() -> cuvet::Result<()> {
    let rig = Rig::simulated(Machine::default().version(11080));
    let text =
        ".version 7.8\n.target sm_80\n.address_size 64\n.visible .entry _Z1kPi(.param .u64 p) { ret; }\n\0";
    let mut handle = CUmodule::NULL;
    rig.context
        .with_current(|| unsafe { rig.raw.cuModuleLoadData(&mut handle, text.as_ptr().cast()) })?
        .unwrap();
    let live = unsafe { Module::from_raw(&rig.context, pointer(handle.0)) }?;
    assert_eq!(live.kernel("_Z1kPi")?.checks(), Checks::Unchecked);
    refused!(live.kernel("k"), "symbol-not-found", "does not list");

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    assert_eq!(live.with_names_from(&file)?.kernel("k")?.checks(), Checks::Types);
    assert_eq!(Module::load(&rig.context, &file)?.kernel("k")?.checks(), Checks::Types);
    refused!(rig.load("portable.ptx"), "ptx-too-new", "7.8");
    Ok(())
}
