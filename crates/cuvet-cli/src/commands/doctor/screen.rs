//! The machine on one screen.

use std::io::{self, Write};

use cuvet_rules::Finding;
use cuvet_rules::machine::{Compilers, Gpu, Machine, Python, Resolution, Tool, Toolkit};
use cuvet_rules::phrase::{Printable, bytes, listed_up_to};

use super::snapshot::Snapshot;
use crate::render::{BOLD, paint, text};

/// The libraries that are shown when no path was given.
const MAIN_LIBRARIES: [&str; 6] = ["cudart", "nvrtc", "nvjitlink", "cublas", "cudnn", "nccl"];

pub(super) fn write(
    out: &mut dyn Write,
    snapshot: &Snapshot,
    every_library: bool,
    findings: &[Finding],
) -> io::Result<()> {
    let machine = &snapshot.machine;
    let is_shown = |library: &&Resolution| {
        let name = library.name.to_ascii_lowercase();
        let stem = name.trim_start_matches("lib").split(|c: char| !c.is_ascii_alphabetic()).next();
        let is_part = name.contains("cudnn_");
        every_library || (!is_part && MAIN_LIBRARIES.iter().any(|main| Some(*main) == stem))
    };
    let shown: Vec<_> = snapshot.libraries.iter().filter(is_shown).collect();
    let has_module = !(machine.is_windows() || machine.system.wsl);
    let module = machine.system.kernel_module.clone().unwrap_or_else(|| "none seen".into());
    let sections = [
        ("System", vec![system(machine)]),
        ("GPUs", gpus(machine)),
        ("Kernel module", has_module.then_some(module).into_iter().collect()),
        ("Driver", driver(machine)),
        ("Toolkits", or_none(machine.toolkits.iter().map(toolkit).collect())),
        ("Compilers", vec![machine.compilers.as_ref().map_or("no nvcc".into(), compilers)]),
        ("Python", machine.python.as_ref().map_or_else(Vec::new, python)),
        ("Libraries", libraries(&shown, machine.python.as_ref())),
    ];
    for (title, lines) in sections {
        for (index, line) in lines.iter().enumerate() {
            let title = format!("{:14}", if index == 0 { title } else { "" });
            writeln!(out, "{} {}", paint(BOLD, title), Printable(line))?;
        }
    }
    text::write(out, findings)?;
    writeln!(out, "\n{}", text::tally(findings))
}

fn or_none(lines: Vec<String>) -> Vec<String> {
    if lines.is_empty() { vec!["none found".into()] } else { lines }
}

fn system(machine: &Machine) -> String {
    let system = &machine.system;
    let wsl = if system.wsl { ", under WSL" } else { "" };
    let container = if system.container { ", in a container" } else { "" };
    format!("{} {}{wsl}{container}", system.os, system.processor)
}

fn gpus(machine: &Machine) -> Vec<String> {
    let lines = |gpus: &[Gpu], remark: &str| {
        let line = |same: &[Gpu]| {
            let Gpu { name, arch, memory } = &same[0];
            let count = if same.len() > 1 { format!("{} x ", same.len()) } else { String::new() };
            let memory = memory.map(|memory| format!(", {}", bytes(memory))).unwrap_or_default();
            format!("{count}{name} ({arch}{memory}){remark}")
        };
        gpus.chunk_by(|a, b| a == b).map(line).collect::<Vec<_>>()
    };
    or_none([lines(&machine.gpus, ""), lines(&machine.hidden_gpus, ", hidden")].concat())
}

fn driver(machine: &Machine) -> Vec<String> {
    let mut lines = copies(&machine.libcuda);
    lines.extend(machine.driver.cuda.map(|cuda| format!("supports CUDA {cuda}")));
    lines
}

fn copies(resolution: &Resolution) -> Vec<String> {
    let verb = if resolution.loaded.is_some() { "shadows" } else { "there is" };
    let first =
        resolution.loaded.as_ref().map_or(format!("{} is not found", resolution.name), ToString::to_string);
    [first].into_iter().chain(resolution.shadowed.iter().map(|copy| format!("  {verb} {copy}"))).collect()
}

fn toolkit(toolkit: &Toolkit) -> String {
    let version = toolkit.version.map_or("?".into(), |version| version.to_string());
    format!("CUDA {version} {} in {}", toolkit.kind, toolkit.root)
}

fn compilers(compilers: &Compilers) -> String {
    let named = |name: &str, tool: Option<&Tool>| match tool.map(|tool| tool.version) {
        Some(Some(version)) => format!("{name} {version}"),
        Some(None) => name.to_owned(),
        None => format!("no {name}"),
    };
    let nvcc = named("nvcc", Some(&compilers.nvcc));
    let (ptxas, host) =
        (named("ptxas", compilers.ptxas.as_ref()), named(&compilers.host_family, compilers.host.as_ref()));
    format!("{nvcc} ({}), {ptxas}, {host}", compilers.nvcc.path)
}

fn python(python: &Python) -> Vec<String> {
    // NVIDIA's wheels show under Toolkits and Libraries.
    let mut packages: Vec<_> =
        python.packages.iter().filter(|(name, _)| !name.starts_with("nvidia-")).collect();
    packages.sort_by_key(|(name, _)| name.contains('-') && !name.starts_with("cupy"));
    let packages = listed_up_to(6, packages.iter().map(|(name, version)| format!("{name} {version}")));
    let place = format!("{} in {}", python.version.as_deref().unwrap_or("environment"), python.prefix);
    [place, packages].into_iter().filter(|line| !line.is_empty()).collect()
}

fn libraries(resolutions: &[&Resolution], python: Option<&Python>) -> Vec<String> {
    // The environment's folder stands just above, and would fill each line.
    let shorten = |line: String| {
        let start = line.find(&python?.prefix)?;
        let end = start + line[start..].find("-packages/")? + "-packages".len();
        Some(format!("{}...{}", &line[..start], &line[end..]))
    };
    let lines = resolutions.iter().flat_map(|resolution| {
        let mut lines = copies(resolution);
        let askers_differ = resolutions.iter().filter(|other| other.name == resolution.name).count() > 1;
        if let Some(asker) =
            resolution.needed_by.as_ref().filter(|_| askers_differ || resolution.loaded.is_none())
        {
            lines[0] += &format!(" for {}", asker.rsplit(['/', '\\']).next().unwrap_or(asker));
        }
        lines
    });
    lines.map(|line| shorten(line.clone()).unwrap_or(line)).collect()
}
