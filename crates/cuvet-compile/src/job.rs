//! What to compile, and what came of it.

use std::path::{Path, PathBuf};

use cuvet_image::Arch;
use cuvet_rules::compile::{Advisor, Caller};
use serde::{Deserialize, Serialize};

use crate::python::Origin;
use crate::text::folder_of;
use crate::{Cache, options};

/// What the compiler is to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// Machine code for one architecture.
    Cubin,
    /// PTX for one architecture.
    Ptx,
    /// A host object file, by nvcc.
    Object,
    /// A linked program, by nvcc.
    Program,
}

/// One compilation.
#[derive(Clone)]
pub struct Job {
    /// The source's path, real or not. Its folder is searched for headers.
    pub name: String,
    /// The source, before PyCUDA's wrapping.
    pub source: String,
    /// Whether the file `name` holds exactly `source`.
    pub on_disk: bool,
    /// Who asks.
    pub caller: Caller,
    /// The targets; more than one only for an object or a program.
    pub archs: Vec<Arch>,
    /// What to make.
    pub output: Output,
    /// Options as [`options::normalise`] writes them.
    pub options: Vec<String>,
    /// Names such as `scale<float>`, to instantiate.
    pub instantiate: Vec<String>,
    /// The folder under which intermediate files are kept.
    pub keep: Option<PathBuf>,
    /// Where results are remembered.
    pub cache: Option<Cache>,
    /// Knowledge of the two APIs.
    pub advisor: Option<Advisor>,
    /// Where the source stands in a Python file.
    pub origin: Option<Origin>,
    /// Whether findings quote the source's line, for readers who are shown no excerpt.
    pub quote: bool,
}

impl Job {
    /// A job that makes a cubin, with no options and no cache.
    pub fn new(name: impl Into<String>, source: impl Into<String>, caller: Caller) -> Self {
        Self {
            name: name.into(),
            source: source.into(),
            on_disk: false,
            caller,
            archs: Vec::new(),
            output: Output::Cubin,
            options: Vec::new(),
            instantiate: Vec::new(),
            keep: None,
            cache: None,
            advisor: None,
            origin: None,
            quote: false,
        }
    }

    pub(crate) fn is_wrapped(&self) -> bool {
        self.caller == Caller::PyCuda { extern_c: true }
    }

    /// The text that the compiler gets.
    pub(crate) fn text(&self) -> String {
        let source = self.source.trim_start_matches('\u{feff}');
        if self.is_wrapped() { format!("extern \"C\" {{\n{source}\n}}\n") } else { source.to_owned() }
    }

    /// The folder in which `#include "..."` looks first.
    pub(crate) fn folder(&self) -> &Path {
        folder_of(&self.name)
    }

    /// The targets, of which the options have the last word.
    pub fn targets(&self) -> Vec<Arch> {
        if options::name_target(&self.options) { options::archs(&self.options) } else { self.archs.clone() }
    }

    /// The same job with another source, leaving no trace.
    pub(crate) fn variant(&self, source: String) -> Self {
        Self { source, on_disk: false, keep: None, cache: None, ..self.clone() }
    }
}

/// What a compiler did with a job.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// All that it said.
    pub log: String,
    /// What it made, unless it failed.
    pub product: Option<Product>,
    /// Whether this came from the cache.
    pub cached: bool,
    /// Whether `-lcuda` was served by a stand-in.
    pub stand_in: bool,
    /// Where the intermediate files were kept.
    pub kept: Option<PathBuf>,
}

/// The result of a compilation that succeeded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Product {
    /// The cubin, PTX, object file or program.
    #[serde(skip)]
    pub bytes: Vec<u8>,
    /// The symbol of each name that was instantiated, under NVRTC.
    pub lowered: Vec<String>,
    /// Each `extern "C"` kernel, with the symbol that it would have in C++.
    pub signatures: Vec<(String, String)>,
}
