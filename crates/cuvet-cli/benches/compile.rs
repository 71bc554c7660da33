//! A cached compilation beside a fresh one, `cuvet compile` beside PyCUDA's nvcc call, and `--reduce`.

#[path = "../tests/it/compile/long_source.rs"]
mod long_source;

use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use cuvet_compile::{Cache, Caller, Compiler, Job, Needs, Toolchain};
use cuvet_host::Installation;
use cuvet_image::Arch;
use cuvet_testkit::{Toolkit, succeed};

const PLAIN: &str =
    "__global__ void double_it(float *data, int n) { if (threadIdx.x < n) data[threadIdx.x] *= 2; }";
const HALF: &str =
    "#include <cuda_fp16.h>\nextern \"C\" __global__ void k(__half *x) { x[threadIdx.x] += x[0]; }";
const WRAPPED: &str = "#include <stdint.h>\n__global__ void k(uint8_t *x) { x[threadIdx.x] *= 2; }";
const NEEDS_NVCC: &str = "#include <float.h>\n__global__ void k(float *x) { *x = FLT_MAX; }";
const CCCL: &str =
    "#include <cuda/std/complex>\nextern \"C\" __global__ void k(cuda::std::complex<float> *x) { *x *= *x; }";

/// The median seconds of each of two actions, run in turn.
fn race(rounds: usize, mut actions: [&mut dyn FnMut(); 2]) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..rounds {
        for (action, times) in actions.iter_mut().zip(&mut times) {
            let start = Instant::now();
            action();
            times.push(start.elapsed().as_secs_f64());
        }
    }
    times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[rounds / 2]
    })
}

fn report(what: &str, [slow, fast]: [f64; 2]) {
    println!("{what:<44} {:>9.2} ms {:>9.2} ms {:>8.1}x", slow * 1e3, fast * 1e3, slow / fast);
}

fn main() {
    let (toolkit, folder) = (Toolkit::cuda_13_0(), tempfile::tempdir().unwrap());
    let installations = [Installation::at(&toolkit.root).unwrap()];
    println!("fresh and cached, in the library (target: 20x)");
    for (name, source) in [("no header", PLAIN), ("cuda_fp16.h", HALF), ("cuda/std/complex", CCCL)] {
        let fresh = Job { archs: vec![Arch::new(90)], ..Job::new("k.cu", source, Caller::Library) };
        let cached = Job {
            cache: Some(Cache { folder: folder.path().join("cache"), limit: 1 << 28 }),
            ..fresh.clone()
        };
        let compile = |job| {
            let toolchain = Toolchain::find(&installations, Compiler::Nvrtc, Needs::default()).unwrap();
            assert!(toolchain.compile(job).unwrap().product.is_some());
        };
        report(name, race(7, [&mut || compile(&fresh), &mut || compile(&cached)]));
    }

    let cuvet = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cuvet"));
        command.env("CUDA_HOME", &toolkit.root).current_dir(folder.path());
        command.args(["compile", "--arch", "sm_90", "--no-cache"]).args(arguments);
        command
    };
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    println!("\nPyCUDA's nvcc call and a fresh `cuvet compile` (target: 3x)");
    let sources = [
        ("a.py", format!("SourceModule({PLAIN:?})"), format!("extern \"C\" {{\n{PLAIN}\n}}\n")),
        ("a.cu", PLAIN.to_owned(), PLAIN.to_owned()),
        ("half.cu", HALF.to_owned(), HALF.to_owned()),
        ("wrapped.py", format!("SourceModule({WRAPPED:?})"), format!("extern \"C\" {{\n{WRAPPED}\n}}\n")),
        ("nvcc.py", format!("SourceModule({NEEDS_NVCC:?})"), format!("extern \"C\" {{\n{NEEDS_NVCC}\n}}\n")),
        ("half.py", format!("SourceModule({HALF:?}, no_extern_c=True)"), HALF.to_owned()),
    ];
    for (name, ours, theirs) in sources {
        write(name, &ours);
        write("kernel.cu", &theirs);
        let mut nvcc = toolkit.tool("nvcc");
        nvcc.args(["--cubin", "-arch", "sm_90", "kernel.cu"]).current_dir(folder.path());
        report(
            name,
            race(11, [&mut || drop(succeed(&mut nvcc)), &mut || drop(succeed(&mut cuvet(&[name])))]),
        );
    }

    println!("\nreducing 500 lines (target: 15 lines within 60 s)");
    let long = long_source::with_mistake("undeclared");
    let host_call = long_source::with_mistake("on_host()");
    for (name, source) in [("an undefined name", long), ("a host call, which only nvcc reports", host_call)] {
        write("long.cu", &source);
        let start = Instant::now();
        cuvet(&["long.cu", "--reduce", "-o", "short.cu"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .unwrap();
        let lines = fs::read_to_string(folder.path().join("short.cu")).unwrap().lines().count();
        println!("{name:<44} {:>9.1} s  {lines:>6} lines", start.elapsed().as_secs_f64());
    }
}
