//! Finding toolkits and Python environments by their layout.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use cuvet_host::{Installation, PythonEnvironment};
use cuvet_image::Version;
use cuvet_testkit::{Toolkit, pip_packages};

fn write(root: &Path, path: &str, text: &str) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), text).unwrap();
}

#[test]
fn wheels_of_cuda_13_share_a_folder() {
    let toolkit = Toolkit::cuda_13_0();
    let [found] = &Installation::in_site_packages(&toolkit.site_packages)[..] else { panic!("not one") };
    assert_eq!((found.kind, &found.root), ("wheels", &toolkit.root));
    assert_eq!([found.version, found.nvrtc_version()], [Some(Version::new(13, 0)); 2]);
    assert_eq!(found.nvcc, Some(toolkit.root.join("bin/nvcc")));
    assert_eq!(found.nvrtc_builtins, Some(toolkit.root.join("lib/libnvrtc-builtins.so.13.0")));
    assert!(found.header("cuda/std/atomic").is_some());
}

#[test]
fn an_older_nvrtc_wheel_gives_the_minor_version_that_its_name_lacks() {
    let site = pip_packages("nvrtc-11.7", &["nvidia-cuda-nvrtc-cu11==11.7.99"]);
    let [found] = &Installation::in_site_packages(&site)[..] else { panic!("not one") };
    assert!(found.nvrtc.as_ref().unwrap().ends_with("cuda_nvrtc/lib/libnvrtc.so.11.2"));
    assert_eq!((found.version, &found.nvcc), (Some(Version::new(11, 7)), &None));
}

#[test]
fn conda_layout_has_its_headers_under_targets() {
    let prefix = tempfile::tempdir().unwrap();
    assert_eq!(Installation::at(prefix.path()), None);
    write(prefix.path(), "conda-meta/history", "");
    let header = format!("targets/{}-linux/include/cuda_runtime_api.h", std::env::consts::ARCH);
    write(prefix.path(), &header, "#define CUDART_VERSION  12040\r\n");
    let found = Installation::at(prefix.path()).unwrap();
    assert_eq!((found.kind, found.version), ("conda", Some(Version::new(12, 4))));
}

#[test]
fn a_virtual_environment_sees_its_base_only_when_it_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let sites = ["venv", "base"].map(|prefix| root.join(prefix).join("lib/python3.12/site-packages"));
    sites.iter().for_each(|site| fs::create_dir_all(site).unwrap());
    write(&root, "base/bin/python3.12", "");
    fs::create_dir(root.join("venv/bin")).unwrap();
    symlink(root.join("base/bin/python3.12"), root.join("venv/bin/python")).unwrap();
    for (setting, count) in [("false", 1), ("true", 2), ("True\r", 2)] {
        let settings =
            format!("\u{feff}home = {}/base/bin\ninclude-system-site-packages = {setting}\n", root.display());
        write(&root, "venv/pyvenv.cfg", &settings);
        for path in ["venv", "venv/bin/python"] {
            let found = PythonEnvironment::at(&root.join(path)).unwrap();
            assert_eq!((found.version.as_deref(), &found.site_packages[..]), (Some("3.12"), &sites[..count]));
        }
    }
}
