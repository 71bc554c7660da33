use cuvet_image::names::{Name, Shape, Type};
use cuvet_image::{Arch, Param, Version};
use cuvet_sys::{CUresult, Entry};
use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Severity;

fn size(ty: &str) -> u32 {
    match Type::parse(ty).shape {
        Shape::Scalar(scalar) => scalar.size.into(),
        Shape::Vector(lane, lanes) => (lane.size * lanes).into(),
        _ => 8,
    }
}

fn layout(types: &[&str]) -> Vec<Param> {
    let mut end = 0u32;
    let place = |ty: &&str| {
        let offset = end.next_multiple_of(size(ty));
        end = offset + size(ty);
        Param { offset, size: size(ty), pointer: false }
    };
    types.iter().map(place).collect()
}

fn typed(name: &str, types: &[&str]) -> Signature {
    Signature::new(Name::declared(name, &types.join(", ")), &layout(types))
}

fn untyped(name: &str, types: &[&str]) -> Signature {
    Signature::new(Name::of(name), &layout(types))
}

fn check(signature: &Signature, types: &[&str], api: Api) -> Option<Finding> {
    let argument = |ty: &&str| Argument {
        text: format!("`{ty}`"),
        size: size(ty) as usize,
        shape: Type::parse(ty).shape,
    };
    check_arguments(signature, &types.iter().map(argument).collect::<Vec<_>>(), api)
}

fn text(findings: impl IntoIterator<Item = impl Into<Option<Finding>>>) -> String {
    findings.into_iter().map(|finding| format!("{}\n\n", finding.into().expect("a finding"))).collect()
}

#[test]
fn missing_symbols() {
    let contents = Contents {
        kernels: vec!["fill", "_ZN7physics9integrateEPfi", "_Z5scaleIfEvPT_S0_i", "_Z5scaleIdEvPT_S0_i"],
        globals: vec!["launch_count", "_ZN7physics7gravityE"],
        elsewhere: vec![(Arch::new(100), "tensor"), (Arch::new(120), "tensor")],
        arch: Some(Arch::new(90)),
    };
    let kernel = |name, api| symbol_not_found(name, SymbolKind::Kernel, &contents, api);
    assert_snapshot!(text([
        kernel("integrate", Api::Driver),
        kernel("integrate", Api::PyCuda),
        kernel("_ZN7physics8integrateEPfi", Api::Driver),
        kernel("_Z5scaleIiEvPT_S0_i", Api::Driver),
        kernel("launch_count", Api::Driver),
        symbol_not_found("gravity", SymbolKind::Global, &contents, Api::Driver),
        kernel("scale<int>", Api::Rust),
        kernel("integrate(double*, int)", Api::Rust),
        kernel("integrat", Api::Rust),
        kernel("tensor", Api::Rust),
        kernel("transpose", Api::Rust),
        ambiguous_name("scale", SymbolKind::Kernel, &contents.kernels[2..]),
    ]));
}

#[test]
fn wrong_arguments() {
    let scale = typed("scale<float>", &["float*", "float", "int"]);
    let fill = untyped("fill", &["float*", "int"]);
    let mut add = typed("add", &["int", "int", "int*"]);
    add.params[0].name = Some("a".into());
    assert_snapshot!(text([
        check(&scale, &["float*"], Api::Rust),
        check(&scale, &["float*", "double", "int"], Api::Rust),
        check(&scale, &["double*", "float", "int"], Api::CuPy),
        check(&scale, &["float*", "int", "float"], Api::Rust),
        check(&add, &["int*", "int*", "int*"], Api::PyCuda),
        check(&fill, &["float*", "size_t"], Api::Rust),
        packed_size(&fill, 8),
        packed_size(&fill, 16),
        packed_size(&scale, 20),
        number_for_pointer(&scale, 0, 256),
    ]));
    assert_eq!(packed_size(&fill, 12), None);
    for (index, value) in [(0, 0), (0, 0x7f00_0000_0000), (2, 256)] {
        assert_eq!(number_for_pointer(&scale, index, value), None);
    }
}

#[test]
fn deliberate_types_pass_and_others_do_not() {
    let severity =
        |param, given, api| check(&typed("k", &[param]), &[given], api).map(|found| found.severity);
    for (param, given) in [
        ("float const*", "float*"),
        ("void*", "double*"),
        ("char*", "float*"),
        ("float*", "void*"),
        ("float4*", "float*"),
        ("float*", "float2*"),
        ("Particle*", "float*"),
        ("float**", "uint64_t*"),
        ("int", "unsigned"),
        ("__half", "uint16_t"),
        ("uchar4", "uint32_t"),
        ("Handle", "float*"),
        ("bool*", "uint8_t*"),
    ] {
        assert_eq!(severity(param, given, Api::Rust), None, "{given} for {param}");
    }
    for (param, given) in [
        ("float*", "int*"),
        ("float*", "uint8_t*"),
        ("__half*", "__nv_bfloat16*"),
        ("float**", "float*"),
        ("float**", "double**"),
        ("float*", "double"),
        ("float*", "size_t"),
        ("size_t", "float*"),
        ("int", "float"),
        ("float4", "double2"),
        ("Handle", "int"),
    ] {
        assert_eq!(severity(param, given, Api::Rust), Some(Severity::Error), "{given} for {param}");
    }
    assert_eq!(severity("float*", "size_t", Api::CuPy), None);
    assert_eq!(severity("size_t", "float*", Api::CuPy), Some(Severity::Warning));
    assert_eq!(severity("uint4*", "__half*", Api::CuPy), Some(Severity::Warning));
}

#[test]
fn the_image_overrules_the_name() {
    let narrow_long = Signature::new(Name::declared("k", "long long"), &layout(&["int"]));
    assert_eq!(check(&narrow_long, &["int"], Api::Rust), None);
    assert!(!Signature::new(Name::declared("k", "int, int"), &layout(&["int"])).typed);
    let marked = Signature::new(Name::of("k"), &[Param { offset: 0, size: 8, pointer: true }]);
    assert_eq!(check(&marked, &["double"], Api::Rust).unwrap().rule, "argument-type");
}

#[test]
fn wrong_launch_shapes() {
    let any = Limits { dynamic_shared: Some(49_152), opt_in_shared: Some(232_448), ..Limits::default() };
    let launch = |grid, block, shared, limits| {
        check_launch("k", &Geometry { grid, block, shared }, &limits, Api::Driver)
    };
    let one = [1; 3];
    assert_snapshot!(text([
        launch([0, 1, 1], [128, 1, 1], 0, any),
        launch(one, [128, 0, 0], 0, any),
        launch(one, [256, 1, 1], 0, Limits { launch_bounds: Some(128), kernel_threads: Some(128), ..any }),
        launch(one, [1024, 1, 1], 0, Limits { registers: Some(128), kernel_threads: Some(512), ..any }),
        launch([256, 1, 1], [4096, 1, 1], 0, any),
        launch(one, [1, 1, 128], 0, any),
        launch([1, 70_000, 1], one, 0, any),
        launch(one, [64, 1, 1], 0, Limits { required_block: Some([128, 1, 1]), ..any }),
        launch([3, 1, 1], one, 0, Limits { cluster: Some([2, 1, 1]), ..any }),
        launch(one, one, 65_536, any),
        launch(one, one, 1 << 20, Limits { static_shared: 400, ..any }),
    ]));
    assert_eq!(launch([i32::MAX as u64, 65_535, 1], [32, 32, 1], 49_152, any), None);
}

#[test]
fn failed_calls() {
    let memory = Some((3 << 30, 80 << 30));
    let driver = Some(Version::new(11, 8));
    assert_snapshot!(text([
        out_of_memory(1 << 44, memory, Some(0)),
        out_of_memory(4 << 30, memory, None),
        out_of_memory(-4i64 as u64, None, None),
        export_table((0x010203u128 << 104).to_be_bytes(), driver),
        export_table(EXPORT_TABLES[0].1.to_be_bytes(), None),
        no_such_device(1, 1),
        missing_entry_point(Entry::cuFuncGetParamInfo, driver),
        call_failed("cuStreamCreate", CUresult::INVALID_VALUE, &["Invalid flags\n".into()]),
    ]));
}

#[test]
fn unequal_sizes() {
    assert_snapshot!(text([
        global_size("launch_count", 4, "i64", 8),
        global_size("physics::gravity", 12, "f32", 4),
        whole_elements(12, "f64", 8),
        misaligned(0x1002, "f32", 4),
        unequal_lengths(1024, 256),
    ]));
    assert_eq!([global_size("g", 4, "i32", 4), whole_elements(12, "f32", 4)], [None, None]);
    assert_eq!([unequal_lengths(4, 4), misaligned(0x1004, "f32", 4)], [None, None]);
}

fn sides() -> impl Strategy<Value = [u64; 3]> {
    prop::array::uniform3(prop::sample::select(vec![
        0,
        1,
        1,
        1,
        1,
        2,
        32,
        65,
        1024,
        1 << 16,
        1 << 31,
        u64::MAX,
    ]))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4096, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_refused_shape_has_a_reason(grid in sides(), block in sides(), bounded: bool, clustered: bool) {
        let limits = Limits {
            launch_bounds: bounded.then_some(64),
            cluster: clustered.then_some([2, 1, 1]),
            ..Limits::default()
        };
        let geometry = Geometry { grid, block, shared: 0 };
        prop_assert_eq!(limits.allows(&geometry), launch_geometry("k", &geometry, &limits).is_none());
    }
}

#[test]
fn the_grid_of_a_kernel_with_a_block_size_counts_clusters() {
    let limits = Limits { required_block: Some([256, 1, 1]), cluster: Some([2, 1, 1]), ..Limits::default() };
    let allows = |block| limits.allows(&Geometry { grid: [3, 1, 1], block: [block, 1, 1], shared: 0 });
    assert_eq!([1, 256, 128].map(allows), [true, true, false]);
}
