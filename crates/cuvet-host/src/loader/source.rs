//! The files that the loader model can see: those on disk, and the members of wheels as if installed.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use cuvet_image::linkage::Linkage;

use crate::files;

/// The folder in which wheels are imagined to be installed, side by side. No real path holds a NUL.
pub(crate) const SITE: &str = "/\0site-packages";

/// A file that the loader may come across.
#[derive(Debug)]
pub struct File {
    /// Its path with links followed, which tells copies from aliases.
    pub real: PathBuf,
    /// `None` if it is no program or library.
    pub linkage: Option<Arc<Linkage>>,
}

/// Opens each path once.
#[derive(Default)]
pub struct Source {
    opened: Mutex<HashMap<PathBuf, Option<Arc<File>>>>,
}

impl Source {
    /// Adds a member of a wheel, and returns the path that it has for the loader.
    pub fn install(&self, member: &str, linkage: Arc<Linkage>) -> PathBuf {
        let member = member.split_once(".data/platlib/").map_or(member, |(_, rest)| rest);
        let path = tidy(&Path::new(SITE).join(member.trim_start_matches('/')));
        let file = File { real: path.clone(), linkage: Some(linkage) };
        self.opened.lock().expect("no holder panics").insert(path.clone(), Some(Arc::new(file)));
        path
    }

    /// The file at `path`, if there is one.
    pub fn open(&self, path: &Path) -> Option<Arc<File>> {
        let mut opened = self.opened.lock().expect("no holder panics");
        if path.starts_with(SITE) {
            return opened.get(&tidy(path))?.clone();
        }
        if let Some(known) = opened.get(path) {
            return known.clone();
        }
        let file = path.exists().then(|| {
            let linkage = files::map(path).and_then(|bytes| Linkage::read(&bytes)).map(Arc::new);
            Arc::new(File { real: files::real(path), linkage })
        });
        opened.insert(path.to_owned(), file.clone());
        file
    }
}

/// `path` without `.` and `..`, by its text alone.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            Component::CurDir => {}
            part => tidy.push(part),
        }
    }
    tidy
}
