//! The text and the severity of each rule about links.

use super::*;
use crate::Severity;
use crate::machine::Reason;
use crate::machine::tests::{copy, text_of};

fn library(path: &str, version: &str, reason: Reason) -> LibraryCopy {
    copy(path, version, CopyKind::Ordinary, reason)
}

fn driver(number: &str) -> Driver {
    number.parse().unwrap()
}

fn with_nvrtc(versions: &[&str]) -> Links {
    let nvrtc = |version: &&str| Nvrtc { path: "lib/libnvrtc.so".into(), version: version.parse().unwrap() };
    Links { nvrtcs: versions.iter().map(nvrtc).collect(), ..Links::default() }
}

#[test]
fn missing_library() {
    let plain = || MissingLibrary {
        name: "libcudnn.so.9".into(),
        needed_by: vec!["bin/app".into()],
        here: true,
        essential: true,
        product: "cuDNN",
        ..MissingLibrary::default()
    };
    let older = Some(library("lib/libcudnn.so.8", "", Reason::Package));
    let cases = [
        (plain(), "error"),
        (
            MissingLibrary {
                unreachable: Some(library("lib/libcudnn.so.9", "", Reason::Elsewhere)),
                ..plain()
            },
            "error",
        ),
        (MissingLibrary { other_version: older.clone(), setting: Setting::Package, ..plain() }, "error"),
        (MissingLibrary { here: false, ..plain() }, "warning"),
        (MissingLibrary { other_version: older, setting: Setting::Wheel, ..plain() }, "note"),
        (MissingLibrary { essential: false, setting: Setting::Package, ..plain() }, "note"),
    ];
    let texts = cases.map(|(missing, severity)| {
        text_of(&missing_library::check(&[missing]), &[&format!("{severity}[missing-library]")])
    });
    insta::assert_snapshot!(texts.concat());
    assert_eq!(Links::default().judge(), []);
}

#[test]
fn missing_symbol() {
    let shadowed = MissingSymbols {
        file: "lib/libcusparse.so.12".into(),
        setting: Setting::Package,
        symbols: vec!["__nvJitLinkComplete_12_4".into()],
        provider: library("/opt/cuda/lib64/libnvJitLink.so.12", "12.1.105", Reason::LdLibraryPath),
        better: Some(library("lib/libnvJitLink.so.12", "12.4.127", Reason::Runpath)),
        ..MissingSymbols::default()
    };
    // What this machine's system folders hold says little about another machine.
    let provider = library("/usr/lib/libnvJitLink.so.12", "", Reason::LdSoCache);
    let elsewhere =
        MissingSymbols { provider, better: None, version: Some("V_2".into()), ..shadowed.clone() };
    let findings = [shadowed, elsewhere].map(|missing| missing_symbol::check(&missing));
    insta::assert_snapshot!(text_of(&findings, &["error[missing-symbol]", "warning[missing-symbol]"]));
}

#[test]
fn driver_function() {
    let functions =
        vec![("cuInit".into(), Version::new(2, 0)), ("cuCtxCreate_v4".into(), Version::new(12, 5))];
    let used = |binding| DriverUse { file: "bin/app".into(), binding, functions: functions.clone() };
    let links = Links {
        driver_uses: [Binding::Linked, Binding::LookedUpTogether].map(used).into(),
        ..Links::default()
    };
    let rules = ["error[missing-driver-function]", "warning[missing-driver-function]"];
    insta::assert_snapshot!(text_of(&links.judge_for_driver(&driver("535")), &rules));
    assert_eq!(links.judge_for_driver(&driver("555")), []);
}

#[test]
fn undefined_symbols() {
    let undefined = |symbol: &str| {
        vec![Undefined {
            file: "lib/libops.so".into(),
            setting: Setting::Library,
            symbols: vec![symbol.into()],
        }]
    };
    let links = Links {
        unlinked_driver_calls: undefined("cuMemGetAddressRange_v2"),
        unlinked_device_code: undefined("__cudaRegisterLinkedBinary_4f_ops_cu"),
        ..Links::default()
    };
    insta::assert_snapshot!(text_of(
        &links.judge(),
        &["warning[driver-not-linked]", "error[missing-device-link]"]
    ));
}

#[test]
fn shared_kernels() {
    let shared = SharedKernels {
        files: vec!["liba.so".into(), "libb.so".into()],
        symbols: vec!["_Z4fillIiEvPT_".into()],
    };
    insta::assert_snapshot!(shared_kernels::check(&shared));
}

#[test]
fn nvrtc_architecture() {
    let judge = |versions, gpu: &str| with_nvrtc(versions).judge_for_gpu(&gpu.parse().unwrap());
    let findings = [judge(&["11.7"], "sm_89"), judge(&["13.0"], "sm_61")].concat();
    insta::assert_snapshot!(text_of(&findings, &["warning[nvrtc-architecture]"; 2]));
    assert_eq!(judge(&["11.8"], "sm_89"), []);
    assert_eq!(judge(&["11.7", "12.4"], "sm_89")[0].severity, Severity::Note);
}

#[test]
fn nvrtc_too_new() {
    let cubins = Links { has_cubin_users: true, ..with_nvrtc(&["12.8"]) };
    let ptx = Links { ptx_users: vec!["libsim.so".into()], ..cubins.clone() };
    let findings = [ptx, cubins].map(|links| links.judge_for_driver(&driver("550"))).concat();
    insta::assert_snapshot!(text_of(&findings, &["warning[nvrtc-too-new]", "note[nvrtc-too-new]"]));
    assert_eq!(with_nvrtc(&["12.4"]).judge_for_driver(&driver("550")), []);
    assert_eq!(with_nvrtc(&["12.6"]).judge_for_driver(&driver("555")), [], "12.6 writes the PTX of 12.5");
}

#[test]
fn shadowed_library() {
    let judge = |version| {
        shadowed_library::check(&[Resolution {
            name: "libcudnn.so.9".into(),
            needed_by: None,
            loaded: Some(library("/opt/cuda/lib64/libcudnn.so.9", version, Reason::LdLibraryPath)),
            shadowed: vec![library("nvidia/cudnn/lib/libcudnn.so.9", "9.10.2", Reason::Runpath)],
        }])
    };
    let findings = [judge("9.1.0"), judge("9.13.0"), judge("9.10.2")].concat();
    insta::assert_snapshot!(text_of(&findings, &["warning[shadowed-library]", "note[shadowed-library]"]));
}
