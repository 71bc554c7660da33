//! `inspect`'s report as JSON, written as it is made: for a large library it has hundreds of megabytes.

use std::io::{self, Write};
use std::sync::Arc;

use cuvet_image::{Arch, Codec, Kernel, Kind, Runtime, Space, Version};
use cuvet_rules::Finding;
use serde::{Serialize, Serializer};

use super::file::{File, ImageView, ModuleView};
use super::names::Named;

/// A slice whose items are converted one at a time.
struct Each<'a, T, U>(&'a [T], fn(&'a T) -> U);

impl<T, U: Serialize> Serialize for Each<'_, T, U> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(self.1))
    }
}

#[derive(Serialize)]
struct Report<'a> {
    files: Each<'a, File, FileReport<'a>>,
}

#[derive(Serialize)]
struct FileReport<'a> {
    path: &'a str,
    runtime: Option<Runtime>,
    toolkits: std::collections::BTreeSet<Version>,
    modules: Each<'a, ModuleView, ModuleReport<'a>>,
}

#[derive(Serialize)]
struct ModuleReport<'a> {
    offset: usize,
    relocatable: bool,
    images: Each<'a, ImageView, ImageReport<'a>>,
}

#[derive(Serialize)]
struct ImageReport<'a> {
    index: usize,
    kind: Kind,
    arch: Arch,
    ptx_version: Option<Version>,
    size: u64,
    stored_size: u64,
    compression: Codec,
    grouped: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernels: Option<Each<'a, (Arc<Named>, Kernel), KernelReport<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    globals: Option<Vec<GlobalReport<'a>>>,
}

#[derive(Serialize)]
struct KernelReport<'a> {
    symbol: &'a str,
    name: &'a str,
    params: Vec<ParamReport<'a>>,
    registers: Option<u32>,
    shared_memory: Option<u64>,
    stack: Option<u32>,
    launch_bounds: Option<u64>,
    cluster: Option<[u32; 3]>,
}

#[derive(Serialize)]
struct ParamReport<'a> {
    offset: u32,
    size: u32,
    r#type: Option<&'a str>,
}

#[derive(Serialize)]
struct GlobalReport<'a> {
    symbol: &'a str,
    name: &'a str,
    size: u64,
    space: Space,
}

pub(super) fn write(out: &mut dyn Write, files: &[File], findings: &[Finding]) -> io::Result<()> {
    crate::render::json::write(out, Report { files: Each(files, file) }, findings)
}

fn file(file: &File) -> FileReport<'_> {
    FileReport {
        path: &file.path,
        runtime: file.runtime,
        toolkits: file.toolkits(),
        modules: Each(&file.modules, module),
    }
}

fn module(module: &ModuleView) -> ModuleReport<'_> {
    ModuleReport {
        offset: module.offset,
        relocatable: module.relocatable,
        images: Each(&module.images, image),
    }
}

fn image(image: &ImageView) -> ImageReport<'_> {
    ImageReport {
        index: image.index,
        kind: image.kind,
        arch: image.arch,
        ptx_version: image.ptx_version,
        size: image.size,
        stored_size: image.stored_size,
        compression: image.codec,
        grouped: image.grouped,
        kernels: image.symbols.as_ref().map(|symbols| Each(&symbols.kernels, kernel)),
        globals: image.symbols.as_ref().map(|symbols| symbols.globals.iter().map(global).collect()),
    }
}

fn kernel((named, kernel): &(Arc<Named>, Kernel)) -> KernelReport<'_> {
    let types = named.types(kernel.params.len());
    let params = kernel.params.iter().enumerate().map(|(index, param)| ParamReport {
        offset: param.offset,
        size: param.size,
        r#type: types.as_ref().map(|types| types[index]),
    });
    KernelReport {
        symbol: &named.symbol,
        name: named.name.name(),
        params: params.collect(),
        registers: kernel.registers,
        shared_memory: kernel.shared_memory,
        stack: kernel.stack,
        launch_bounds: kernel.launch_bounds(),
        cluster: kernel.cluster,
    }
}

fn global((named, size, space): &(Arc<Named>, u64, Space)) -> GlobalReport<'_> {
    GlobalReport { symbol: &named.symbol, name: named.name.name(), size: *size, space: *space }
}
