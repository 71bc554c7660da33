//! Whether time and memory grow no faster than the input, up to ten times what users bring.

mod measure;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use measure::measure;

/// Writes an input with this many of its parts.
type Make = fn(&Path, usize);

fn kernels(path: &Path, count: usize) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    writeln!(file, ".version 8.0\n.target sm_80\n.address_size 64").unwrap();
    for number in 0..count {
        writeln!(file, ".visible .entry _Z4stepILi{number}EEvPfi(.param .u64 a, .param .u32 n) {{ ret; }}")
            .unwrap();
    }
}

/// As in a Python environment, few of the files hold device code.
fn files(path: &Path, count: usize) {
    for number in 0..count {
        let folder = path.join((number / 100).to_string());
        if number % 100 == 0 {
            fs::create_dir_all(&folder).unwrap();
            kernels(&folder.join("kernels.ptx"), 1);
        } else {
            fs::write(folder.join(format!("{number}.py")), "import os\n").unwrap();
        }
    }
}

fn log(path: &Path, megabytes: usize) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    for step in 0..megabytes * 10_000 {
        writeln!(file, "{:99}", format!("INFO [rank3] step {step} loss=0.4312 lr=3.0e-4 device=cuda:3"))
            .unwrap();
    }
    writeln!(file, "RuntimeError: CUDA error: an illegal memory access was encountered").unwrap();
}

fn main() {
    let inputs: [(&str, usize, Make, &[&str]); 3] = [
        ("kernels", 25_000, kernels, &["check --gpu A100", "inspect --symbols"]),
        ("files", 50_000, files, &["check --gpu A100"]),
        ("MB of log", 100, log, &["explain"]),
    ];
    for (unit, usual, make, commands) in inputs {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let paths = [usual, 10 * usual].map(|count| {
            let path = folder.path().join(count.to_string());
            make(&path, count);
            path
        });
        for words in commands {
            let [small, large] = paths.each_ref().map(|path| {
                let once =
                    |_| measure(Command::new(env!("CARGO_BIN_EXE_cuvet")).args(words.split(' ')).arg(path));
                (0..3).map(once).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
            });
            println!(
                "{words}, {usual} {unit}: {:.2} s, {} MiB; ten times as many: {:.2} s ({:.1} times), {} MiB",
                small.0,
                small.1,
                large.0,
                large.0 / small.0,
                large.1
            );
        }
    }
}
