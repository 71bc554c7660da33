//! Compiling CUDA C++ while the program runs.
//!
//! ```no_run
//! use cuvet::compile::Source;
//! use cuvet::{Buffer, Context, Launch};
//!
//! # fn main() -> cuvet::Result<()> {
//! let text = "template <class T> __global__ void scale(T *x, T by) { x[threadIdx.x] *= by; }";
//! let context = Context::primary(0)?;
//! let module = Source::new("scale.cu", text).instantiate("scale<float>").load(&context)?;
//!
//! let mut data = Buffer::from_slice(&context, &[1.0f32, 2.0, 3.0])?;
//! // SAFETY: each of the three threads touches one of the three elements.
//! unsafe { module.kernel("scale<float>")?.launch(Launch::new(1, 3), (&mut data, 2.0f32)) }?;
//! # Ok(())
//! # }
//! ```
//!
//! The compiler is NVRTC. It is taken, with its headers, from one CUDA toolkit, conda environment or set of
//! wheels; if there is none, the error gives the command that installs it. Launches of a kernel that was
//! compiled here are checked for type even if it is `extern "C"`.
//!
//! Results are kept on disk until the source, a header, an option or the compiler changes. The variable
//! `CUVET_CACHE_DIR` moves that cache, and `CUVET_CACHE_MIB` bounds it (256; 0 turns it off).

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use cuvet_compile::{Cache, Caller, Compiler, Job, Needs, Output, Product, Toolchain, options};
use cuvet_host::Installation;
use cuvet_image::names::Name;
use cuvet_image::{Arch, Version};
use cuvet_rules::Severity;
use cuvet_rules::binary::unreadable_file;
use cuvet_rules::compile::{parse_target, ptx_fallback, unknown_architecture};

use crate::{Context, Device, Driver, Error, Finding, Module, Result};

/// Searching takes longer than a compilation from the cache.
static INSTALLATIONS: LazyLock<Vec<Installation>> = LazyLock::new(cuvet_host::installations);

/// CUDA C++, and how to compile it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Source {
    name: String,
    text: String,
    arch: Option<String>,
    ptx: bool,
    options: Vec<String>,
    instantiate: Vec<String>,
    installations: Option<Vec<Installation>>,
    cache: Option<Cache>,
}

impl Source {
    /// A source from a string. Errors call it `name`, and `#include "..."` looks in that path's folder.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
            arch: None,
            ptx: false,
            options: Vec::new(),
            instantiate: Vec::new(),
            installations: None,
            cache: Cache::of_user(),
        }
    }

    /// A source from a file.
    ///
    /// # Errors
    ///
    /// `unreadable-file` if it cannot be read, is not text, or is larger than 64 MiB.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().to_string_lossy();
        let file = cuvet_compile::read_text(path.as_ref())
            .map_err(|error| Error::new(unreadable_file(&name, error)))?;
        Ok(Self::new(name, file.text))
    }

    /// Compiles for this target, such as `sm_90a`, `9.0` or `H100`, instead of the present GPU.
    pub fn arch(mut self, arch: impl Into<String>) -> Self {
        self.arch = Some(arch.into());
        self
    }

    /// Makes PTX instead of a cubin. So does an [`arch`](Self::arch) such as `compute_90`.
    pub fn ptx(mut self) -> Self {
        self.ptx = true;
        self
    }

    /// Adds a folder to search for headers.
    pub fn include_dir(self, folder: impl AsRef<Path>) -> Self {
        self.option(format!("-I{}", folder.as_ref().display()))
    }

    /// Defines a macro.
    pub fn define(self, name: &str, value: impl fmt::Display) -> Self {
        self.option(format!("-D{name}={value}"))
    }

    /// Adds one of NVRTC's options, such as `--use_fast_math` or `-std=c++20`.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Instantiates a template kernel, such as `scale<float>`.
    pub fn instantiate(mut self, name: impl Into<String>) -> Self {
        self.instantiate.push(name.into());
        self
    }

    /// Takes NVRTC and its headers from this toolkit, conda prefix or `site-packages` folder, and from no other.
    pub fn installation(mut self, root: impl AsRef<Path>) -> Self {
        let root = root.as_ref();
        self.installations =
            Some(Installation::at(root).into_iter().chain(Installation::in_site_packages(root)).collect());
        self
    }

    /// Keeps results in this folder instead of the user's cache; with `None`, keeps and reuses nothing.
    pub fn cache_dir(mut self, folder: Option<PathBuf>) -> Self {
        self.cache = folder.and_then(Cache::at);
        self
    }

    /// Compiles for the [`arch`](Self::arch), which needs no GPU, or else for the first GPU.
    ///
    /// # Errors
    ///
    /// `no-compiler` if NVRTC is not installed. For a source that it rejects, [`Error::findings`] has each error
    /// with its line, and with its cause where that is known: `header-not-found`, `host-header` and so on.
    pub fn compile(&self) -> Result<Compiled> {
        self.compile_for(self.arch.is_none().then(|| Driver::load()?.device(0)).transpose()?)
    }

    /// Compiles for the context's GPU, and loads the result.
    ///
    /// # Errors
    ///
    /// Those of [`compile`](Self::compile) and of [`Compiled::load`].
    pub fn load(&self, context: &Context) -> Result<Module> {
        self.compile_for(Some(context.device()))?.load(context)
    }

    fn compile_for(&self, device: Option<Device>) -> Result<Compiled> {
        let named = self
            .arch
            .as_deref()
            .map(|name| parse_target(name).map_err(|why| Error::new(unknown_architecture(name, &why))));
        let arch = match (named.transpose()?, device) {
            (Some(arch), _) => arch,
            (None, Some(device)) => device.arch()?,
            (None, None) => unreachable!("there is a device unless there is a name"),
        };
        let driver =
            device.map(|device| device.driver().version()).map(|cuda| Version::new(cuda.major, cuda.minor));
        let installations = self.installations.as_ref().unwrap_or_else(|| &INSTALLATIONS);
        let toolchain = Toolchain::find(installations, Compiler::Nvrtc, Needs { archs: &[arch], driver });
        let toolchain = toolchain.map_err(|failure| Error::new(*failure))?;
        // The driver of a GPU that is newer than NVRTC compiles the PTX of an older one.
        let older =
            toolchain.version.filter(|_| self.arch.is_none()).and_then(|cuda| ptx_fallback(cuda, arch));
        let job = self.job(older.unwrap_or(arch), older.is_some());
        let outcome = toolchain.compile(&job).map_err(|failure| Error::new(*failure))?;
        let mut findings = toolchain.findings(&job, &outcome);
        let Some(product) = outcome.product else {
            let first = findings.iter().position(|finding| finding.severity == Severity::Error);
            return Err(Error::of_several(findings.remove(first.unwrap_or_default()), findings));
        };
        let warnings = findings.into_iter().map(Finding).collect();
        Ok(Compiled {
            product,
            instantiated: job.instantiate,
            warnings,
            log: outcome.log,
            cached: outcome.cached,
        })
    }

    fn job(&self, arch: Arch, ptx: bool) -> Job {
        let is_virtual =
            self.arch.as_ref().is_some_and(|name| name.trim().to_ascii_lowercase().starts_with("compute"));
        Job {
            archs: vec![arch],
            output: if ptx || self.ptx || is_virtual { Output::Ptx } else { Output::Cubin },
            options: options::normalise(&self.options),
            instantiate: self.instantiate.clone(),
            cache: self.cache.clone(),
            quote: true,
            ..Job::new(&self.name, &self.text, Caller::Library)
        }
    }
}

/// Device code from [`Source::compile`], with the signatures of its kernels.
#[derive(Clone)]
pub struct Compiled {
    product: Product,
    instantiated: Vec<String>,
    warnings: Vec<Finding>,
    log: String,
    cached: bool,
}

impl Compiled {
    /// Loads it into a context.
    ///
    /// # Errors
    ///
    /// Those of [`Module::from_bytes`], as when it was compiled for another GPU.
    pub fn load(&self, context: &Context) -> Result<Module> {
        let names =
            self.product.signatures.iter().map(|(symbol, mangled)| (symbol.clone(), Name::of(mangled)));
        Module::with_names(context, &self.product.bytes, names.collect())
    }

    /// The cubin, or the text of the PTX.
    pub fn bytes(&self) -> &[u8] {
        &self.product.bytes
    }

    /// The symbol of a name that was passed to [`Source::instantiate`]. [`Module::kernel`] needs it only where
    /// the name holds an expression or one of the source's own type aliases.
    pub fn symbol(&self, name: &str) -> Option<&str> {
        Some(self.product.lowered.get(self.instantiated.iter().position(|asked| asked == name)?)?)
    }

    /// The compiler's warnings.
    pub fn warnings(&self) -> &[Finding] {
        &self.warnings
    }

    /// All that the compiler said.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// Whether it came from the cache.
    pub fn is_cached(&self) -> bool {
        self.cached
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled")
            .field("bytes", &self.bytes().len())
            .field("cached", &self.cached)
            .finish_non_exhaustive()
    }
}
