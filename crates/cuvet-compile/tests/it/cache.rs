use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cuvet_compile::{Cache, Caller, Job, Output, Toolchain};
use cuvet_image::Arch;
use cuvet_testkit::Toolkit;
use tempfile::TempDir;

use crate::nvrtc;

const SOURCE: &str = "#include <outer.h>\nextern \"C\" __global__ void k(T *x) { *x = 1; }";

/// A job with two folders of headers, of which the second holds `outer.h` and `inner.h`.
fn job(root: &Path) -> Job {
    for folder in ["first", "second"] {
        fs::create_dir(root.join(folder)).unwrap();
    }
    fs::write(root.join("second/outer.h"), "#include <inner.h>").unwrap();
    fs::write(root.join("second/inner.h"), "typedef float T;").unwrap();
    Job {
        archs: vec![Arch::new(90)],
        options: ["first", "second"].map(|folder| format!("-I{}", root.join(folder).display())).into(),
        cache: Some(Cache { folder: root.join("cache"), limit: 1 << 20 }),
        ..Job::new("k.cu", SOURCE, Caller::Library)
    }
}

/// Whether the result came from the cache, and the kernel's C++ symbol.
fn compile(toolchain: &Toolchain, job: &Job) -> (bool, String) {
    let outcome = toolchain.compile(job).unwrap();
    (outcome.cached, outcome.product.expect(&outcome.log).signatures.remove(0).1)
}

fn entries(root: &Path) -> Vec<PathBuf> {
    fs::read_dir(root.join("cache")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn whatever_changes_the_result_is_a_miss() {
    let (root, toolchain) = (TempDir::new().unwrap(), nvrtc(Toolkit::cuda_13_0()));
    let job = job(root.path());
    let fresh = toolchain.compile(&job).unwrap();
    let again = toolchain.compile(&job).unwrap();
    assert!(!fresh.cached && again.cached && fresh.product == again.product);

    let others = [
        Job { source: SOURCE.replace('1', "2"), ..job.clone() },
        Job { archs: vec![Arch::new(80)], ..job.clone() },
        Job { output: Output::Ptx, ..job.clone() },
        Job { options: [&job.options[..], &["-DX".into()]].concat(), ..job.clone() },
    ];
    assert!(others.iter().all(|other| !compile(&toolchain, other).0));
    assert!(!compile(&nvrtc(Toolkit::cuda_13_5()), &job).0);

    // An edit that keeps the length and the time, and then a header that hides the edited one.
    let inner = root.path().join("second/inner.h");
    let time = fs::metadata(&inner).unwrap().modified().unwrap();
    fs::write(&inner, "typedef short T;").unwrap();
    fs::File::options().write(true).open(&inner).unwrap().set_modified(time).unwrap();
    assert_eq!(compile(&toolchain, &job), (false, "_Z1kPs".into()));
    fs::write(root.path().join("first/inner.h"), "typedef int T;").unwrap();
    assert_eq!(compile(&toolchain, &job), (false, "_Z1kPi".into()));
    assert_eq!(compile(&toolchain, &job), (true, "_Z1kPi".into()));

    let by_macro =
        Job { source: format!("#define H <outer.h>\n{}", SOURCE.replace("<outer.h>", "H")), ..job };
    assert!(!compile(&toolchain, &by_macro).0 && !compile(&toolchain, &by_macro).0);
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let (root, toolchain) = (TempDir::new().unwrap(), nvrtc(Toolkit::cuda_13_0()));
    let job = job(root.path());
    compile(&toolchain, &job);
    let entry = entries(root.path()).remove(0);
    let good = fs::read(&entry).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() - 100] ^= 1;
    for damaged in [&[][..], &good[..10], &good[..good.len() - 1], &flipped] {
        fs::write(&entry, damaged).unwrap();
        assert_eq!(compile(&toolchain, &job), (false, "_Z1kPf".into()));
        assert_eq!(fs::read(&entry).unwrap(), good);
    }
    let unwritable = Job { cache: Some(Cache { folder: entry.join("below a file"), limit: 1 << 20 }), ..job };
    assert_eq!(compile(&toolchain, &unwritable), (false, "_Z1kPf".into()));
}

#[test]
fn writers_that_race_keep_it_right_and_bounded() {
    let (root, toolchain) = (TempDir::new().unwrap(), nvrtc(Toolkit::cuda_13_0()));
    let (folder, limit) = (root.path().join("cache"), 10_000);
    let job = Job { cache: Some(Cache { folder: folder.clone(), limit }), ..job(root.path()) };
    fs::create_dir(&folder).unwrap();
    for name in ["killed.cuvet-partial", "notes.txt"] {
        fs::File::create(folder.join(name))
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(7200))
            .unwrap();
    }
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for (name, code) in [("char", 'c'), ("int", 'i'), ("long", 'l'), ("double", 'd')] {
                    let job = Job { source: SOURCE.replace("T *", &format!("{name} *")), ..job.clone() };
                    assert_eq!(compile(&toolchain, &job).1, format!("_Z1kP{code}"));
                }
            });
        }
    });
    let size: u64 = entries(root.path()).iter().map(|path| fs::metadata(path).unwrap().len()).sum();
    assert!((1..=limit).contains(&size), "{size}");
    assert!(folder.join("notes.txt").exists() && !folder.join("killed.cuvet-partial").exists());
}
