//! Who made a call, and which of its frames are worth showing.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use cuvet_image::names::Name;
use cuvet_layer::report::{Frame, PythonFrame, Site};
use cuvet_rules::Location;
use cuvet_rules::history::{Event, Place};

use crate::symbols::{Line, Symbols};

/// The starts of the file names of libraries that probe the driver and handle its failures.
const LIBRARIES: &[&str] = &[
    "libcuda.",
    "libcublas",
    "libcudnn",
    "libcufft",
    "libcusolver",
    "libcusparse",
    "libcurand",
    "libcupti",
    "libcufile",
    "libcutensor",
    "libcudss",
    "libcustatevec",
    "libnccl",
    "libnvshmem",
    "libnpp",
    "libnvjpeg",
    "libnvrtc",
    "libnvJitLink",
    "libnvinfer",
    "libnvcuvid",
    "libnvcomp",
    "libnvperf",
    "libnvidia-",
    "libnvoptix",
    "libnvomp",
    "libacccuda",
    "libaccdevice",
    "libcudadevice",
    "libtorch",
    "libc10",
    "libcaffe2",
    "libtensorflow",
    "libonnxruntime",
    "libxla",
    "xla_cuda",
    "libuct",
    "libucp",
    "libucm",
    "libucc",
    "libmpi",
    "libopen-pal",
    "mca_",
    "libfabric",
    "libhwloc",
    "libomptarget",
    "libgomp-plugin",
    "libavutil",
    "libggml",
];
/// Python packages that do.
const PACKAGES: &[&str] = &[
    "torch",
    "torchvision",
    "torchaudio",
    "triton",
    "jax",
    "jaxlib",
    "jax_plugins",
    "jax_cuda12_plugin",
    "jax_cuda13_plugin",
    "cupy",
    "cupyx",
    "cupy_backends",
    "numba",
    "numba_cuda",
    "tensorflow",
    "onnxruntime",
    "tensorrt",
    "nvidia",
    "rmm",
    "cudf",
    "warp",
    "paddle",
    "vllm",
];
/// Parts of the paths of bindings, which make exactly the call that their Python caller asks for.
const BINDINGS: &[&str] = &[
    "/pycuda/",
    "/cuda/bindings/",
    "/cupy_backends/cuda/api/driver",
    "/libffi",
    "/_ctypes.",
    "/_cffi_backend.",
    "/__triton_launcher",
    "/cuda_utils.",
];
const SYSTEM: &[&str] =
    &["libc.so", "libc-2", "libpthread", "libstdc++", "libc++", "libgcc_s", "ld-linux", "libgomp."];
/// Parts of the paths of source files that are not the user's.
const FOREIGN_SOURCES: &[&str] = &[
    "/usr/include/",
    "/usr/lib/gcc/",
    "/thrust/",
    "/cub/",
    "/include/cuda",
    "/include/crt/",
    "/rustc/",
    "/.cargo/registry/",
];
const FRAMES_SHOWN: usize = 3;

/// On whose behalf a call was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    User,
    /// One of NVIDIA's libraries or a known framework.
    Library,
    /// The CUDA runtime, when a program starts or ends.
    Runtime,
}

pub(crate) struct Caller {
    pub(crate) origin: Origin,
    /// The runtime's function that the call came through.
    pub(crate) through: Option<String>,
    /// The innermost frame has no symbol, so it may be a static runtime's.
    pub(crate) stripped: bool,
    /// The index of the first frame above the runtime.
    first: usize,
}

fn file_name(frame: &Frame) -> &str {
    frame.library.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

pub(crate) fn contains_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| text.contains(part))
}

/// The installed Python package that holds a file.
fn package(path: &str) -> Option<&str> {
    path.rsplit_once("-packages/")?.1.split('/').next()
}

fn is_library(frame: &Frame) -> bool {
    starts_with_any(file_name(frame), LIBRARIES)
        || package(&frame.library.to_string_lossy()).is_some_and(|package| PACKAGES.contains(&package))
}

fn is_binding(frame: &Frame) -> bool {
    contains_any(&frame.library.to_string_lossy(), BINDINGS)
}

/// `cudaMalloc`, but not `cuda_setup`.
fn is_runtime_function(name: &str) -> bool {
    name.strip_prefix("cuda").is_some_and(|rest| rest.starts_with(|next: char| next.is_ascii_uppercase()))
}

fn is_users_python(frame: &PythonFrame) -> bool {
    let generated = frame.file.starts_with("<frozen") || frame.file.contains("/torchinductor_");
    !generated && package(&frame.file).is_none() && !frame.file.contains("/lib/python3")
}

pub(crate) struct Places {
    symbols: Symbols,
    working_folder: PathBuf,
}

impl Places {
    pub(crate) fn new() -> Self {
        Self { symbols: Symbols::default(), working_folder: std::env::current_dir().unwrap_or_default() }
    }

    /// Whether a stripped caller is a static runtime: its file holds one, and does not import the function.
    pub(crate) fn is_static_runtime(&mut self, site: &Site) -> bool {
        site.frames
            .first()
            .zip(site.call)
            .is_some_and(|(frame, call)| self.symbols.calls_through_runtime(frame, call.symbol()))
    }

    pub(crate) fn caller(&mut self, site: &Site) -> Caller {
        let (mut first, mut through, mut stripped, mut registering) = (0, None, false, false);
        for (index, frame) in site.frames.iter().enumerate() {
            let shared_runtime = file_name(frame).starts_with("libcudart");
            // The runtime starts up through `pthread_once`.
            if starts_with_any(file_name(frame), SYSTEM) {
                continue;
            }
            if !shared_runtime && frame.library != site.frames[0].library {
                break;
            }
            match self.symbols.symbol(frame) {
                // `<<<>>>` calls these two.
                Some(name) if starts_with_any(&name, &["__cudaGetKernel", "__cudaLaunchKernel"]) => {
                    (through, first) = (Some("cudaLaunchKernel".into()), index + 1);
                    break;
                }
                Some(name) if is_runtime_function(&name) => {
                    // Suffixes mark versions and per-thread variants.
                    through = name.split('_').next().map(str::to_owned);
                    first = index + 1;
                    break;
                }
                Some(name) if starts_with_any(&name, &["libcudart_static", "__cuda", "_ZN6cudart"]) => {
                    registering |= name.contains("egister");
                    first = index + 1;
                }
                _ if shared_runtime => first = index + 1,
                Some(_) => break,
                None => stripped |= index == 0,
            }
        }
        let above = site.frames.get(first);
        let origin = match above {
            _ if registering => Origin::Runtime,
            Some(frame) if is_binding(frame) => {
                match site.python.first().and_then(|frame| package(&frame.file)) {
                    Some(package) if PACKAGES.contains(&package) => Origin::Library,
                    _ => Origin::User,
                }
            }
            Some(frame) if is_library(frame) => Origin::Library,
            Some(frame) if first == 0 || !starts_with_any(file_name(frame), SYSTEM) => Origin::User,
            _ => Origin::Runtime,
        };
        Caller { origin, through, stripped, first }
    }

    /// The function that the program called: the runtime's, if it went through that.
    pub(crate) fn call_name(&mut self, site: &Site) -> String {
        self.caller(site).through.unwrap_or_else(|| site.call.map_or("fork", |call| call.name()).to_owned())
    }

    pub(crate) fn event(&mut self, site: &Site) -> Event {
        let mut locations = self.users_frames(site);
        // A note has room for one caller, the Python one if there is one, and for the names of files alone.
        if locations.len() > 2 {
            locations.remove(if site.python.is_empty() { 2 } else { 1 });
        }
        for file in locations.iter_mut().filter_map(|location| location.file.as_mut()) {
            *file = file.rsplit('/').next().unwrap_or_default().to_owned();
        }
        if locations.is_empty() {
            locations.extend(self.library_frame(site));
        }
        Event { call: self.call_name(site), place: Place(locations) }
    }

    /// The places of a finding: the user's frames, and the library through which they called.
    pub(crate) fn locations(&mut self, site: &Site) -> Vec<Location> {
        let mut locations = self.users_frames(site);
        locations.iter_mut().for_each(|location| location.label = Some("called from here".into()));
        locations.extend(self.library_frame(site));
        if let Some(first) = locations.first_mut() {
            first.label = Some(self.call_name(site));
        }
        locations
    }

    fn library_frame(&mut self, site: &Site) -> Option<Location> {
        let frame = site
            .frames
            .get(self.caller(site).first)
            .filter(|frame| is_library(frame) || is_binding(frame))?;
        let symbol = self.symbols.symbol(frame).map(|symbol| symbol.to_string());
        Some(self.location(frame, Line { symbol, ..Line::default() }))
    }

    fn users_frames(&mut self, site: &Site) -> Vec<Location> {
        let first = self.caller(site).first;
        let mut locations: Vec<Location> = Vec::new();
        let mut stub = None;
        'frames: for frame in &site.frames[first..] {
            let name = file_name(frame);
            if starts_with_any(name, &["python", "libpython"]) {
                break;
            }
            if is_library(frame)
                || is_binding(frame)
                || starts_with_any(name, SYSTEM)
                || name.starts_with("libcudart")
            {
                continue;
            }
            for line in self.symbols.lines(frame) {
                let symbol = line.symbol.clone().unwrap_or_default();
                let name = Name::of(&symbol);
                let base = name.base();
                // `<<<>>>` calls a host function with the kernel's name, which calls a stub that nvcc writes.
                if symbol.contains("__device_stub_") {
                    stub = stub.or(Some(symbol));
                    continue;
                }
                let wrapper = stub.take().is_some_and(|stub| stub.contains(&format!("{}{base}", base.len())));
                let foreign = match &line.file {
                    Some(file) => contains_any(file, FOREIGN_SOURCES),
                    None => {
                        is_runtime_function(base)
                            || starts_with_any(name.name(), &["std::", "thrust::", "cub::"])
                    }
                };
                if wrapper || foreign || base.starts_with("__cuda") || base == "_start" {
                    continue;
                }
                // Callers are only worth showing by name.
                if line.symbol.is_some() || locations.is_empty() {
                    locations.push(self.location(frame, line));
                }
                if locations.len() == FRAMES_SHOWN || base == "main" {
                    break 'frames;
                }
            }
        }
        if let Some(frame) = site.python.iter().find(|frame| is_users_python(frame)).or(site.python.first()) {
            locations.truncate(FRAMES_SHOWN - 1);
            let function = Some(format!("{}()", frame.function)).filter(|name| !name.starts_with('<'));
            locations.push(Location {
                line: Some(frame.line),
                function,
                ..Location::file(self.short(&frame.file))
            });
        }
        locations
    }

    fn location(&self, frame: &Frame, line: Line) -> Location {
        let function = match line.symbol {
            Some(symbol) => match rustc_demangle::try_demangle(&symbol) {
                Ok(name) if symbol.starts_with("_R") || symbol.contains("17h") => format!("{name:#}()"),
                _ => match Name::of(&symbol).name() {
                    name if name.ends_with(')') || name.ends_with(" const") => name.to_owned(),
                    name => format!("{name}()"),
                },
            },
            None => format!("{:#x}", frame.address),
        };
        let file = line.file.map(|file| self.short(&file));
        let library = Some(file_name(frame).to_owned());
        Location { file, line: line.line, function: Some(function), library, ..Location::default() }
    }

    /// Relative to the working folder, if it lies in that.
    pub(crate) fn short(&self, file: &str) -> String {
        Path::new(file)
            .strip_prefix(&self.working_folder)
            .map_or(file.into(), |short| short.display().to_string())
    }
}
