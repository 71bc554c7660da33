//! Each test breaks a healthy machine in one way, and also tries the nearest case that is fine.

use cuvet_image::Arch;

use super::*;

type Change = fn(&mut Machine);

pub(super) fn copy(path: &str, version: &str, kind: CopyKind, reason: Reason) -> LibraryCopy {
    LibraryCopy {
        path: path.into(),
        reason,
        version: Some(version.to_owned()).filter(|v| !v.is_empty()),
        kind,
    }
}

/// The findings as text, once it is certain that they are of these rules.
#[track_caller]
pub(super) fn text_of(findings: &[Finding], rules: &[&str]) -> String {
    let found: Vec<_> =
        findings.iter().map(|finding| format!("{}[{}]", finding.severity, finding.rule)).collect();
    assert_eq!(found, rules, "{findings:#?}");
    findings.iter().map(|finding| format!("{finding}\n\n")).collect()
}

fn tool(path: &str, version: &str) -> Tool {
    Tool { path: path.into(), version: version.parse().ok() }
}

fn healthy() -> Machine {
    let node = |path: &str| DeviceNode { path: path.into(), denied: false };
    let libcuda = copy("/usr/lib64/libcuda.so.1", "580.105.08", CopyKind::Ordinary, Reason::LdSoCache);
    Machine {
        system: System {
            os: "linux".into(),
            pci_gpus: Some(1),
            kernel_module: Some("580.105.08".into()),
            device_nodes: ["/dev/nvidia0", "/dev/nvidiactl", "/dev/nvidia-uvm"].map(node).into(),
            ..System::default()
        },
        libcuda: Resolution { name: "libcuda.so.1".into(), loaded: Some(libcuda), ..Resolution::default() },
        driver: Probe { cuda: "13.0".parse().ok(), init: Some(0), ..Probe::default() },
        gpus: vec![Gpu { name: "NVIDIA H100".into(), arch: Arch::new(90), memory: None }],
        toolkits: vec![Toolkit {
            kind: "toolkit".into(),
            root: "/opt/cuda".into(),
            version: "13.0".parse().ok(),
            nvrtc: Some(tool("/opt/cuda/lib64/libnvrtc.so.13", "13.0")),
            headers: true,
        }],
        compilers: Some(Compilers {
            nvcc: tool("/opt/cuda/bin/nvcc", "13.0"),
            ptxas: Some(tool("/opt/cuda/bin/ptxas", "13.0")),
            host_family: "gcc".into(),
            host: Some(tool("/usr/bin/gcc", "15.2")),
            host_limit: Some(15),
            ..Compilers::default()
        }),
        ..Machine::default()
    }
}

#[track_caller]
fn after(change: impl FnOnce(&mut Machine), rules: &[&str]) -> String {
    let mut machine = healthy();
    change(&mut machine);
    text_of(&judge(&machine), rules)
}

/// The same, on a machine whose `cuInit` gives `code`.
#[track_caller]
fn failing(code: u32, change: impl FnOnce(&mut Machine), rules: &[&str]) -> String {
    let fail = |machine: &mut Machine| {
        (machine.driver.init, machine.gpus) = (Some(code), Vec::new());
        change(machine);
    };
    after(fail, rules)
}

fn put_first(machine: &mut Machine, copy: LibraryCopy) {
    machine.libcuda.shadowed.extend(machine.libcuda.loaded.replace(copy));
}

fn compilers(machine: &mut Machine) -> &mut Compilers {
    machine.compilers.as_mut().unwrap()
}

fn install(machine: &mut Machine, packages: &[(&str, &str)]) {
    let packages = packages.iter().map(|(name, version)| (name.to_string(), version.to_string())).collect();
    machine.python = Some(Python { packages, ..Python::default() });
}

#[test]
fn a_healthy_machine_has_no_findings() {
    after(|_| {}, &[]);
    // A sandbox may show neither the module nor the bus; a driver that works settles it.
    after(|m| m.system = System { os: "linux".into(), container: true, ..System::default() }, &[]);
}

#[test]
fn no_driver() {
    let cases: [Change; 7] = [
        |m| m.system = System { pci_gpus: Some(0), ..System::default() },
        |_| {},
        |m| m.system.container = true,
        |m| {
            m.system.container = true;
            m.variables.insert("NVIDIA_DRIVER_CAPABILITIES".into(), "utility".into());
        },
        |m| m.system = System { wsl: true, ..System::default() },
        |m| {
            m.libcuda.shadowed.push(copy(
                "/usr/local/nvidia/lib64/libcuda.so.1",
                "",
                CopyKind::Ordinary,
                Reason::Elsewhere,
            ))
        },
        |m| {
            m.libcuda.loaded =
                Some(copy("/usr/lib/libcuda.so.1", "", CopyKind::Broken, Reason::DefaultFolder));
            m.driver.load_error = Some("/usr/lib/libcuda.so.1: file too short".into());
        },
    ];
    let texts = cases.map(|case| {
        let change = |m: &mut Machine| {
            m.driver =
                Probe { load_error: Some("cannot open shared object file".into()), ..Probe::default() };
            m.libcuda.loaded = None;
            case(m);
        };
        failing(0, change, &["error[no-driver]"])
    });
    insta::assert_snapshot!(texts.concat());
}

#[test]
fn stub_driver() {
    let stub = || copy("/opt/cuda/lib64/stubs/libcuda.so.1", "", CopyKind::Stub, Reason::LdLibraryPath);
    insta::assert_snapshot!(failing(34, |m| put_first(m, stub()), &["error[stub-driver]"]));
    after(|m| m.libcuda.shadowed.push(stub()), &[]);
}

#[test]
fn compat_driver() {
    let compat =
        |version| copy("/opt/cuda/compat/libcuda.so.1", version, CopyKind::Compat, Reason::LdSoCache);
    let older = failing(803, |m| put_first(m, compat("575.57.08")), &["error[compat-driver]"]);
    let consumer_gpu = failing(804, |m| put_first(m, compat("595.45.04")), &["error[compat-driver]"]);
    let working = after(|m| put_first(m, compat("595.45.04")), &["note[compat-driver]"]);
    insta::assert_snapshot!([older, consumer_gpu, working].concat());
    after(|m| m.libcuda.shadowed.push(compat("575.57.08")), &[]);
}

#[test]
fn driver_mismatch() {
    let old = || copy("/opt/old/libcuda.so.1", "535.54.03", CopyKind::Ordinary, Reason::LdLibraryPath);
    let updated =
        failing(804, |m| m.system.kernel_module = Some("580.65.06".into()), &["error[driver-mismatch]"]);
    let shadowed = failing(803, |m| put_first(m, old()), &["error[driver-mismatch]"]);
    insta::assert_snapshot!(updated + &shadowed);
    after(|m| m.system.kernel_module = Some("580.65.06".into()), &[]);
}

#[test]
fn a_run_path_picks_another_libcuda() {
    let picking = |version, kind, rules: &[&str]| {
        let mut own = healthy();
        put_first(&mut own, copy("/srv/app/lib/libcuda.so.1", version, kind, Reason::Rpath));
        text_of(judge_other_libcuda(&healthy(), &own.libcuda).as_slice(), rules)
    };
    assert!(picking("575.57.08", CopyKind::Compat, &["error[compat-driver]"]).contains("run path"));
    picking("535.54.03", CopyKind::Ordinary, &["error[driver-mismatch]"]);
    picking("580.105.08", CopyKind::Ordinary, &[]);
}

#[test]
fn wsl_driver() {
    let under_wsl = |m: &mut Machine| {
        let device_nodes = vec![DeviceNode { path: "/dev/dxg".into(), denied: false }];
        m.system = System { os: "linux".into(), wsl: true, device_nodes, ..System::default() };
        m.libcuda.loaded = Some(copy("/usr/lib/wsl/lib/libcuda.so.1", "", CopyKind::Wsl, Reason::LdSoCache));
    };
    let cases: [(u32, Change); 3] = [
        (100, |m| put_first(m, healthy().libcuda.loaded.unwrap())),
        (500, |m| m.system.container = true),
        (100, |m| m.system.device_nodes.clear()),
    ];
    let texts = cases.map(|(code, case)| {
        let change = |m: &mut Machine| {
            under_wsl(m);
            case(m);
        };
        failing(code, change, &["error[wsl-driver]"])
    });
    insta::assert_snapshot!(texts.concat());
    after(under_wsl, &[]);
}

#[test]
fn no_device() {
    let linux = || System { os: "linux".into(), pci_gpus: Some(1), ..System::default() };
    let systems = [
        System { container: true, kernel_module: Some("580.105.08".into()), ..linux() },
        System { kernel_module: Some("580.105.08".into()), ..linux() },
        System { pci_gpus: Some(0), ..linux() },
        System { nouveau: true, ..linux() },
        linux(),
    ];
    insta::assert_snapshot!(
        systems.map(|system| failing(100, |m| m.system = system, &["error[no-device]"])).concat()
    );
}

#[test]
fn a_container_may_lack_only_the_uvm_node() {
    let change = |m: &mut Machine| {
        m.system.container = true;
        m.system.device_nodes.retain(|node| node.path != "/dev/nvidia-uvm");
    };
    assert!(failing(999, change, &["error[no-device]"]).contains("on the host, run `sudo nvidia-modprobe"));
}

#[test]
fn device_permissions() {
    let deny = |m: &mut Machine| m.system.device_nodes.iter_mut().for_each(|node| node.denied = true);
    insta::assert_snapshot!(failing(100, deny, &["error[device-permissions]"]));
    after(|m| m.system.device_nodes.push(DeviceNode { path: "/dev/nvidia1".into(), denied: true }), &[]);
}

#[test]
fn hidden_gpus() {
    let set =
        |m: &mut Machine, value: &str| drop(m.variables.insert("CUDA_VISIBLE_DEVICES".into(), value.into()));
    let past_the_end = |m: &mut Machine| {
        set(m, "1");
        m.hidden_gpus = healthy().gpus;
    };
    let empty = failing(100, |m| set(m, ""), &["error[hidden-gpus]"]);
    insta::assert_snapshot!(failing(100, past_the_end, &["error[hidden-gpus]"]) + &empty);
    after(|m| set(m, "0,-1"), &[]);
    failing(100, |m| set(m, "0"), &["error[init-failed]"]);
}

#[test]
fn init_failed() {
    let on_machine = [802, 999, 12345].map(|code| failing(code, |_| {}, &["error[init-failed]"]));
    insta::assert_snapshot!(format!("{}{}", on_machine.concat(), init_failure(803)));
    assert_eq!(init_failure(34).rule, STUB_DRIVER.name);
}

#[test]
fn driver_unresponsive() {
    let hang =
        |m: &mut Machine| m.driver = Probe { interrupted: Some("timed out".into()), ..Probe::default() };
    insta::assert_snapshot!(failing(0, hang, &["error[driver-unresponsive]"]));
}

#[test]
fn toolchain_mismatch() {
    let nvvm = after(
        |m| compilers(m).cicc = Some(tool("/opt/cuda/nvvm/bin/cicc", "13.5")),
        &["error[toolchain-mismatch]"],
    );
    let path = after(
        |m| compilers(m).other_ptxas = Some(tool("/usr/bin/ptxas", "11.5")),
        &["warning[toolchain-mismatch]"],
    );
    insta::assert_snapshot!(nvvm + &path);
    after(|m| compilers(m).other_ptxas = Some(tool("/usr/bin/ptxas", "13.0")), &[]);
}

#[test]
fn host_compiler() {
    let absent = after(|m| compilers(m).host = None, &["warning[no-host-compiler]"]);
    insta::assert_snapshot!(
        absent + &after(|m| compilers(m).host_limit = Some(14), &["warning[host-compiler-version]"])
    );
    after(|m| m.compilers = None, &[]);
}

#[test]
fn toolkit_fit() {
    let major = after(|m| m.driver.cuda = "12.9".parse().ok(), &["warning[toolkit-fit]"]);
    let release = |version| Compilers {
        nvcc: tool("/opt/cuda/bin/nvcc", version),
        ptxas: None,
        ..healthy().compilers.unwrap()
    };
    let minor = after(|m| m.compilers = Some(release("13.2")), &["note[toolkit-fit]"]);
    let old = after(|m| m.compilers = Some(release("11.4")), &["note[toolkit-fit]"]);
    let dropped = after(
        |m| m.gpus[0] = Gpu { name: "Tesla P40".into(), arch: Arch::new(61), memory: None },
        &["warning[toolkit-fit]"],
    );
    insta::assert_snapshot!([major, minor, old, dropped].concat());
    after(|m| m.compilers = Some(release("12.4")), &[]);
}

#[test]
fn nvrtc_headers() {
    insta::assert_snapshot!(after(|m| m.toolkits[0].headers = false, &["warning[nvrtc-headers]"]));
    after(|m| m.toolkits.push(Toolkit { headers: false, ..m.toolkits[0].clone() }), &[]);
}

#[test]
fn toolkit_differs() {
    let wheels = |version: &str| Toolkit {
        kind: "wheels".into(),
        version: version.parse().ok(),
        ..Toolkit::default()
    };
    insta::assert_snapshot!(after(|m| m.toolkits.push(wheels("12.8")), &["note[toolkit-differs]"]));
    after(|m| m.toolkits.push(wheels("13.0")), &[]);
}

#[test]
fn conflicting_packages() {
    let both = [("cupy-cuda12x", "13.6.0"), ("cupy-cuda13x", "13.6.0")];
    insta::assert_snapshot!(after(|m| install(m, &both), &["warning[conflicting-packages]"]));
    after(|m| install(m, &[("nvidia-cudnn-cu13", "9.13"), ("nvidia-cudnn-frontend", "1.14")]), &[]);
}

#[test]
fn packages_for_a_newer_driver() {
    let on_575 = |packages: &[(&str, &str)], rules: &[&str]| {
        let change = |m: &mut Machine| {
            (m.driver.cuda, m.compilers) = ("12.9".parse().ok(), None);
            m.libcuda.loaded.as_mut().unwrap().version = Some("575.57.08".into());
            install(m, packages);
        };
        after(change, rules)
    };
    on_575(&[("cuda-bindings", "13.0.3")], &["error[runtime-too-new]"]);
    on_575(&[("torch", "2.9.0+cu130"), ("cupy-cuda12x", "13.6.0")], &["warning[runtime-too-new]"]);
    on_575(&[("torch", "2.9.0+cu128"), ("cuda-pathfinder", "13.0")], &[]);
}
