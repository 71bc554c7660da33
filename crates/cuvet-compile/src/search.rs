//! Looking for a header that the compiler did not find.

use std::fs;
use std::path::{Path, PathBuf};

use cuvet_rules::compile::HeaderSearch;

/// Enough for a project's folders, and quick in a home folder too.
const MOST_FOLDERS: usize = 400;
const DEEPEST: usize = 3;

/// What there is to say about `header`, which is in none of `searched`. `home` is the folder of the user's file.
pub(crate) fn search(header: &str, searched: &[PathBuf], home: &Path) -> HeaderSearch {
    let shown = |folder: &PathBuf| folder.display().to_string();
    let (present, absent): (Vec<PathBuf>, Vec<PathBuf>) =
        searched.iter().cloned().partition(|folder| folder.is_dir());
    let mut folders: Vec<String> = present.iter().map(shown).collect();
    folders.dedup();
    let home = fs::canonicalize(home).unwrap_or(home.to_owned());
    let mut nearby = descendants(&home);
    nearby
        .extend(home.parent().into_iter().flat_map(|up| [up.to_owned(), up.join("include"), up.join("inc")]));
    nearby.extend(
        present.iter().flat_map(|folder| children(folder).filter(|child| child.ends_with("include"))),
    );
    nearby.extend(
        present.iter().filter_map(|folder| Some(fs::canonicalize(folder).ok()?.parent()?.to_owned())),
    );
    let holders = nearby.iter().filter(|folder| folder.join(header).is_file()).map(shown).take(1).collect();
    let similar = similar(header, present.iter().chain([&home]));
    HeaderSearch { folders, absent: absent.iter().map(shown).collect(), holders, similar }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().take(5_000).map(|entry| entry.path())
}

/// A folder and those below it, the nearest first.
fn descendants(root: &Path) -> Vec<PathBuf> {
    let mut found = vec![root.to_owned()];
    let mut level = 0..1;
    for _ in 0..DEEPEST {
        for index in level.clone() {
            let hidden = |path: &PathBuf| {
                path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            };
            let room = MOST_FOLDERS - found.len();
            let mut below: Vec<_> =
                children(&found[index]).filter(|path| !hidden(path) && path.is_dir()).take(room).collect();
            below.sort();
            found.extend(below);
        }
        level = level.end..found.len();
    }
    found
}

/// Names that differ in letter case, in the extension, or by a slip of the finger.
fn similar<'a>(header: &str, folders: impl Iterator<Item = &'a PathBuf>) -> Vec<String> {
    let header = header.replace('\\', "/");
    let (prefix, wanted) = header.split_at(header.rfind('/').map_or(0, |slash| slash + 1));
    let parts = |name: &str| {
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        (stem.to_lowercase(), extension.to_lowercase())
    };
    let (stem, extension) = parts(wanted);
    let mut near = Vec::new();
    for file in folders.flat_map(|folder| children(&folder.join(prefix))) {
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (other_stem, other_extension) = parts(&name);
        let is_header =
            other_extension == extension || ["h", "hpp", "cuh", "hh", "hxx"].contains(&&*other_extension);
        let distance = strsim::osa_distance(&stem, &other_stem);
        if is_header && distance <= (stem.len() / 4).min(2) && file.is_file() {
            near.push((distance, other_extension != extension, format!("{prefix}{name}")));
        }
    }
    near.sort();
    near.dedup();
    let best = near.first().map(|(distance, other, _)| (*distance, *other));
    near.into_iter()
        .filter(|(distance, other, _)| Some((*distance, *other)) == best)
        .map(|(.., name)| name)
        .take(3)
        .collect()
}
