//! The questions that the hooks ask.

use std::path::PathBuf;

use cuvet_compile::Advice;
use cuvet_compile::python::{self, Call};
use cuvet_rules::Location;
use cuvet_rules::usage::Api;
use cuvet_rules::usage::python::Value;
use serde::Deserialize;

use crate::kernels::Description;

#[derive(Deserialize)]
pub(crate) struct Question {
    pub pid: u32,
    /// The user's line.
    pub place: Location,
    pub about: About,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum About {
    /// What kernels does this image have?
    Module {
        source: Option<Source>,
    },
    Launch(Box<Launch>),
    CompileError {
        source: Source,
        log: String,
    },
    MissingName {
        library: Library,
        name: String,
        kind: Sought,
    },
    MissingContext {
        call: String,
        thread: Option<String>,
    },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Sought {
    Kernel,
    Global,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Library {
    PyCuda,
    CuPy,
}

impl Library {
    pub(crate) fn api(self) -> Api {
        match self {
            Self::PyCuda => Api::PyCuda,
            Self::CuPy => Api::CuPy,
        }
    }

    /// CuPy raises a grid's or a block's side of 0 to 1.
    pub(crate) fn least_side(self) -> u64 {
        matches!(self, Self::CuPy).into()
    }
}

#[derive(Deserialize)]
pub(crate) struct Launch {
    pub library: Library,
    pub kernel: Description,
    pub values: Vec<Value>,
    pub grid: [u64; 3],
    pub block: [u64; 3],
    pub shared: u64,
    pub kernel_threads: Option<u64>,
    #[serde(default)]
    pub static_shared: u64,
    pub dynamic_shared: Option<u64>,
    pub opt_in_shared: Option<u64>,
}

/// A kernel source, and how the library compiled it.
#[derive(Deserialize)]
pub(crate) struct Source {
    library: Library,
    pub text: String,
    #[serde(default)]
    no_extern_c: bool,
    #[serde(default)]
    nvcc: bool,
    options: Vec<String>,
    #[serde(default)]
    include_dirs: Vec<PathBuf>,
    package_dir: Option<PathBuf>,
    compiler: Option<PathBuf>,
    arch: Option<String>,
    /// The line that handed the source to the library.
    place: Location,
}

impl Source {
    pub(crate) fn call(&self) -> Call<'_> {
        Call {
            library: match self.library {
                Library::PyCuda => python::Library::PyCuda,
                Library::CuPy => python::Library::CuPy,
            },
            source: &self.text,
            no_extern_c: self.no_extern_c,
            nvcc: self.nvcc,
            options: self.options.clone(),
            include_dirs: self.include_dirs.clone(),
            package_dir: self.package_dir.clone(),
            compiler: self.compiler.clone(),
            arch: self.arch.as_ref().and_then(|arch| arch.parse().ok()),
            caller: self.place.file.as_ref().map(PathBuf::from).zip(self.place.line),
            advisor: Some(|text| {
                cuvet_explain::api::advise(text).map(|it| Advice { cause: it.cause, fixes: it.fixes })
            }),
        }
    }
}
