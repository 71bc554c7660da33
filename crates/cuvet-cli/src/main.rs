//! The `cuvet` command.

/// Demangling a framework's kernels makes millions of small allocations.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cuvet_cli::run(std::env::args_os()).into()
}
