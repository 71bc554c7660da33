//! The parameter types of `extern "C"` kernels, whose symbols do not tell.
//!
//! The compiler does tell: a second pass declares, for each kernel, a C++ function of the same type, and reads
//! that function's symbol. The image itself is compiled from the untouched source.

use cuvet_image::Version;
use cuvet_rules::Severity;
use cuvet_rules::compile::{Caller, Compiler};

use crate::{Job, Output, Toolchain, cpp, log, options, text};

const FILE: &str = "cuvet-probe";

/// The kernels of an image, or of the device code in a host file, that have no C++ symbol.
pub(crate) fn unmangled_kernels(bytes: &[u8]) -> Vec<String> {
    let scan = cuvet_image::scan(bytes);
    let symbols = scan.modules.iter().filter_map(|module| module.images.first()?.symbols().ok());
    let kernels = symbols.flat_map(|symbols| symbols.kernels).map(|kernel| kernel.symbol);
    kernels.filter(|symbol| !symbol.starts_with("_Z")).collect()
}

/// Each of `kernels` that can be named, with its C++ symbol. `None` if the source itself does not compile.
pub(crate) fn probe(toolchain: &Toolchain, job: &Job, kernels: &[String]) -> Option<Vec<(String, String)>> {
    let is_name =
        |kernel: &&String| !kernel.is_empty() && kernel.chars().all(|c| c.is_alphanumeric() || c == '_');
    let mut kernels: Vec<&String> = kernels.iter().filter(is_name).collect();
    // A kernel with C linkage keeps its bare name inside a namespace.
    let mut scopes = if kernels.is_empty() { Vec::new() } else { cpp::namespaces(&job.source) };
    while !kernels.is_empty() {
        let outcome = toolchain.run(&probing(toolchain, job, &scopes, &kernels)).ok()?;
        if let Some(product) = outcome.product {
            let symbols = [product.lowered.join("\n"), text::decode(&product.bytes)].join("\n");
            let signature = |(index, kernel): (usize, &&String)| {
                let marker = format!("_Z{}{}", stand_in(index).len(), stand_in(index));
                let rest = &symbols[symbols.find(&marker)? + marker.len()..];
                let params = rest.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '$').next()?;
                Some(((*kernel).clone(), format!("_Z{}{kernel}{params}", kernel.len())))
            };
            return Some(kernels.iter().enumerate().filter_map(signature).collect());
        }
        // Each namespace and kernel has a line of its own: leave out those that fail, and ask again.
        let errors = log::parse(&outcome.log).into_iter().map(|entry| entry.diagnostic);
        let places =
            errors.filter(|error| error.severity == Severity::Error).filter_map(|error| error.location);
        let bad: Vec<u32> =
            places.filter(|at| at.file.as_deref() == Some(FILE)).filter_map(|at| at.line).collect();
        let before = scopes.len() + kernels.len();
        let mut lines = 1..;
        let mut is_good = || lines.next().is_some_and(|line| !bad.contains(&line));
        scopes.retain(|_| is_good());
        kernels.retain(|_| is_good());
        if scopes.len() + kernels.len() == before {
            return None;
        }
    }
    Some(Vec::new())
}

fn stand_in(index: usize) -> String {
    format!("cuvet_probe_{index}_")
}

fn probing(toolchain: &Toolchain, job: &Job, scopes: &[String], kernels: &[&String]) -> Job {
    let mut source = format!("{}\n\n#line 1 \"{FILE}\"\n", job.text());
    source.extend(scopes.iter().map(|scope| format!("using namespace {scope};\n")));
    for (index, kernel) in kernels.iter().enumerate() {
        let name = stand_in(index);
        source += &format!("__global__ decltype({kernel}) {name};");
        if toolchain.compiler == Compiler::Nvcc {
            source += &format!(" __device__ void *{name}address = (void *){name};");
        }
        source.push('\n');
    }
    // The text above is wrapped already, and the probes must stand outside.
    let mut probing =
        Job { caller: Caller::Library, output: Output::Ptx, instantiate: Vec::new(), ..job.variant(source) };
    probing.archs = job.targets().into_iter().take(1).collect();
    let later_stages =
        ["-arch=", "-code=", "-gencode=", "-rdc=", "-Xptxas=", "-Werror=", "-dlto", "-ewp", "-dc"];
    probing.options.retain(|option| {
        !options::is_for_linker(option) && !later_stages.iter().any(|s| option.starts_with(s))
    });
    probing.options.push("-w".to_owned());
    match toolchain.compiler {
        Compiler::Nvcc => probing.options.push("-rdc=true".to_owned()),
        Compiler::Nvrtc => {
            probing.instantiate = (0..kernels.len()).map(stand_in).collect();
            if toolchain.version >= Some(Version::new(12, 9)) {
                probing.options.push("-fdevice-syntax-only".to_owned());
            }
        }
    }
    probing
}
