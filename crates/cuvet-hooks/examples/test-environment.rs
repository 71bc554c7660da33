//! Puts together the machine that `python/check.sh` tests on: the test driver, nvcc, NVRTC and real PyCUDA.
//!
//! Fills the folder given, and prints the toolkit's folder and the prefix of a Python that has PyCUDA.

#[cfg(target_os = "linux")]
fn main() -> std::io::Result<()> {
    use std::fs;
    use std::path::PathBuf;
    use std::process::Command;

    use cuvet_testkit::{Toolkit, cached, conda_client, succeed};

    const PYCUDA: [&str; 3] = ["python=3.12", "pycuda=2025.1.2", "numpy=2.5"];

    let machine = PathBuf::from(std::env::args_os().nth(1).expect("a folder to fill"));
    fs::create_dir_all(&machine)?;
    for file in ["libcuda.so.1", "machine"] {
        fs::copy(cuvet_test_driver::folder().join(file), machine.join(file))?;
    }
    let unmodelled = cuvet_testkit::repository().join("python/tests/fake/unmodelled.c");
    succeed(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-o"])
            .arg(machine.join("libunmodelled.so"))
            .arg(unmodelled),
    );

    // PyPI has no binary of PyCUDA, and building it takes minutes.
    let pycuda = conda_client().map(|client| {
        let folder = cached("pycuda", PYCUDA, |folder| {
            let mut create = Command::new(client);
            create.args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "-c",
                "conda-forge",
                "--prefix",
            ]);
            succeed(create.arg(folder.join("prefix")).args(PYCUDA));
        });
        folder.join("prefix")
    });
    println!("{}\n{}", Toolkit::cuda_13_0().root.display(), pycuda.unwrap_or_default().display());
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() {
    panic!("the Python tests need Linux");
}
