//! `inspect`'s default report: one screen.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use cuvet_image::{Arch, Codec, Kind};
use cuvet_rules::compat::Release;
use cuvet_rules::phrase::{Printable, bytes, counted, grouped, listed};

use super::file::{File, ImageView};
use crate::files::{column_title, shared_start};
use crate::render::{BOLD, DIM, paint, table};

/// Up to this many files are described in full; more get a line each.
const MOST_IN_FULL: usize = 2;
const MOST_LINES: usize = 30;

/// Returns whether there was anything to write.
pub(super) fn write(out: &mut dyn Write, files: &[File]) -> io::Result<bool> {
    let mut files: Vec<&File> =
        files.iter().filter(|file| !file.modules.is_empty() || file.runtime.is_some()).collect();
    if files.len() <= MOST_IN_FULL {
        for (index, file) in files.iter().enumerate() {
            write!(out, "{}", if index == 0 { "" } else { "\n" })?;
            in_full(out, file)?;
        }
        return Ok(!files.is_empty());
    }
    let total = stored(files.iter().flat_map(|file| file.counted_images()));
    writeln!(
        out,
        "{}\n",
        paint(BOLD, format!("{} with {} of device code", counted(files.len(), "file"), bytes(total)))
    )?;
    files.sort_by_cached_key(|file| Reverse(stored(file.counted_images())));
    let shared = shared_start(files.iter().map(|file| file.path.as_str()));
    let rows: Vec<Vec<String>> = files.iter().take(MOST_LINES).map(|file| line(file, shared)).collect();
    table::write(out, &[">code", "cubins", "PTX", "CUDA", &column_title(shared)], &rows)?;
    if files.len() > MOST_LINES {
        writeln!(
            out,
            "  and {}; --format json lists all",
            counted(files.len() - MOST_LINES, "smaller file")
        )?;
    }
    Ok(true)
}

fn sum(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}

fn stored<'a>(images: impl Iterator<Item = &'a ImageView>) -> u64 {
    sum(images.map(|image| image.stored_size))
}

fn line(file: &File, shared: &str) -> Vec<String> {
    let spaced = |words: Vec<String>| if words.is_empty() { "-".to_owned() } else { words.join(" ") };
    let archs = |kind| {
        let archs: BTreeSet<Arch> =
            file.counted_images().filter(|image| image.kind == kind).map(|image| image.arch).collect();
        spaced(archs.iter().map(|arch| arch.to_string().replace("sm_", "")).collect())
    };
    let mark = if file.counted_modules().any(|module| module.relocatable) { " (relocatable)" } else { "" };
    let toolkits = spaced(file.toolkits().iter().map(ToString::to_string).collect());
    vec![
        bytes(stored(file.counted_images())),
        archs(Kind::Cubin),
        archs(Kind::Ptx),
        toolkits,
        format!("{}{mark}", Printable(&file.path[shared.len()..])),
    ]
}

fn in_full(out: &mut dyn Write, file: &File) -> io::Result<()> {
    writeln!(
        out,
        "{} {}",
        paint(BOLD, Printable(&file.path)),
        paint(DIM, format!("({}, {})", file.format, bytes(file.size)))
    )?;
    let mut fact =
        |title: &str, text: String| writeln!(out, "  {}  {text}", paint(DIM, format!("{title:11}")));
    let (modules, images) = (file.counted_modules().count(), file.counted_images().count());
    if modules > 0 {
        let unlinked =
            if file.counted_modules().any(|module| module.relocatable) { ", relocatable" } else { "" };
        let size = bytes(sum(file.counted_images().map(|image| image.size)));
        fact(
            "device code",
            format!(
                "{} in {}{unlinked}: {size}{}",
                counted(images, "image"),
                counted(modules, "module"),
                packing(file)
            ),
        )?;
    }
    if modules < file.modules.len() {
        let copies = file.modules.iter().map(|module| module.images.len()).sum::<usize>() - images;
        fact(
            "relocatable",
            format!("{} from before the device link, not counted here", counted(copies, "more image")),
        )?;
    }
    if !file.toolkits().is_empty() {
        fact("built with", format!("CUDA {}", listed(file.toolkits())))?;
    }
    if let Some(runtime) = file.runtime {
        let needs = runtime
            .major
            .map(|major| format!(", which needs {}", Release::driver_phrase(Release::for_major(major))));
        fact("runtime", format!("{runtime}{}", needs.unwrap_or_default()))?;
    }

    let mut by_target: BTreeMap<(Kind, Arch), Vec<&ImageView>> = BTreeMap::new();
    file.counted_images()
        .for_each(|image| by_target.entry((image.kind, image.arch)).or_default().push(image));
    let rows = by_target.into_iter().map(|((kind, arch), images)| {
        let newest_ptx = images.iter().filter_map(|image| image.ptx_version).max();
        vec![
            arch.to_string(),
            newest_ptx.map_or_else(|| kind.to_string(), |version| format!("{kind} {version}")),
            grouped(images.len() as u64),
            bytes(stored(images.iter().copied())),
            bytes(sum(images.iter().map(|image| image.size))),
        ]
    });
    if images > 0 {
        writeln!(out)?;
        table::write(out, &["target", "kind", ">images", ">stored", ">unpacked"], &rows.collect::<Vec<_>>())?;
    }
    Ok(())
}

/// `, stored in 310 MiB with zstd`.
fn packing(file: &File) -> String {
    let ways = [
        (file.counted_images().any(|image| image.codec == Codec::Lz4), "LZ4"),
        (file.counted_images().any(|image| image.codec == Codec::Zstd), "zstd"),
        (file.counted_images().any(|image| image.grouped), "--concat"),
    ];
    let ways = listed(ways.into_iter().filter(|(used, _)| *used).map(|(_, name)| name));
    if ways.is_empty() {
        ways
    } else {
        format!(", stored in {} with {ways}", bytes(stored(file.counted_images())))
    }
}
