//! The files of one process, in the order in which the loader maps them.

use std::collections::{HashMap, HashSet};
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuvet_image::linkage::{Linkage, Platform};
use cuvet_rules::machine::Reason;

use super::{Asker, Candidate, File, Loader};

/// A file in the process.
#[derive(Debug)]
pub struct Loaded {
    /// The file, and how it was found.
    pub found: Candidate,
    /// Its headers; empty for a file that is no library.
    pub linkage: Arc<Linkage>,
    /// The index of the file that first asked for it.
    pub parent: Option<usize>,
    origin: PathBuf,
}

/// One file's wish for a library.
#[derive(Debug)]
pub struct Request {
    /// The name asked for.
    pub name: String,
    /// The index of the file that asks.
    pub asker: usize,
    /// The index of the file that it gets.
    pub answer: Option<usize>,
}

/// Given a name, the file that asks and what the search found, gives a copy that was loaded by its path instead.
pub type Supplier<'a> = Box<dyn Fn(&str, &Candidate, Option<&Candidate>) -> Option<Candidate> + 'a>;

/// What happens around a file, beyond the loader's own doing.
#[derive(Default)]
pub struct Surroundings<'a> {
    /// The program that opens it, if it is a library.
    pub host: Option<PathBuf>,
    /// The libraries that this program opens before it.
    pub earlier: Vec<Candidate>,
    /// Who loads libraries by their paths.
    pub supplier: Option<Supplier<'a>>,
}

/// A program with its libraries.
pub struct Process<'a> {
    loader: &'a Loader,
    supplier: Option<Supplier<'a>>,
    /// The program, then the libraries in the order in which their symbols are looked up.
    pub files: Vec<Loaded>,
    /// Every request, in order.
    pub requests: Vec<Request>,
    by_name: HashMap<String, usize>,
    /// How many of `files` have had their needs met.
    settled: usize,
}

impl<'a> Process<'a> {
    /// Starts the program at `path`, or loads the library there into a program that has nothing of its own.
    pub fn start(loader: &'a Loader, path: &Path) -> Option<Self> {
        Self::start_in(loader, Surroundings::default(), path)
    }

    /// As [`start`](Self::start), in these surroundings.
    pub fn start_in(loader: &'a Loader, surroundings: Surroundings<'a>, path: &Path) -> Option<Self> {
        let open = |path: &Path| {
            let file = loader.source.open(path)?;
            let linkage = file.linkage.clone()?;
            Some((Candidate { path: path.to_owned(), reason: Reason::Named, file }, linkage))
        };
        let (found, linkage) = open(path)?;
        if linkage.program {
            return Some(Self::new(loader, found, linkage, surroundings.supplier));
        }
        let host = surroundings.host.as_deref().and_then(open);
        let mut process = match host.filter(|(_, host)| host.program && host.platform == linkage.platform) {
            Some((host, linkage)) => Self::new(loader, host, linkage, None),
            None => Self::without_program(loader, linkage.platform),
        };
        process.supplier = surroundings.supplier;
        for library in surroundings.earlier.into_iter().chain([found]) {
            process.add(library, Some(0));
            process.settle();
        }
        Some(process)
    }

    /// A program that needs nothing and has no run path, with what is preloaded.
    pub fn without_program(loader: &'a Loader, platform: Platform) -> Self {
        let linkage = Arc::new(Linkage::empty(platform, true));
        let file = Arc::new(File { real: PathBuf::new(), linkage: Some(linkage.clone()) });
        Self::new(loader, Candidate { path: PathBuf::new(), reason: Reason::Named, file }, linkage, None)
    }

    fn new(
        loader: &'a Loader,
        found: Candidate,
        linkage: Arc<Linkage>,
        supplier: Option<Supplier<'a>>,
    ) -> Self {
        // A program's `$ORIGIN` has its links followed; a library's has not.
        let origin = folder(&found.file.real);
        let preloads = !linkage.platform.is_windows();
        let files = vec![Loaded { found, linkage, parent: None, origin }];
        let mut process =
            Self { loader, supplier, files, requests: Vec::new(), by_name: HashMap::new(), settled: 0 };
        let names = loader.preload.split(|c: char| c == ':' || c.is_whitespace());
        for name in names.filter(|name| preloads && !name.is_empty()) {
            let found = loader.search(name, &process.askers(0)).next();
            // A preload that fails is reported and left out.
            if let Some(found) = found.filter(|found| found.file.linkage.is_some()) {
                let index = process.add(Candidate { reason: Reason::Preload, ..found }, Some(0));
                process.by_name.entry(name.to_owned()).or_insert(index);
            }
        }
        process.settle();
        process
    }

    /// Opens `name` on behalf of a file, as `dlopen` does, and returns the index of the request.
    pub fn request(&mut self, asker: usize, name: &str) -> usize {
        let index = self.requests.len();
        self.ask(asker, name);
        self.settle();
        index
    }

    /// The copy that answers a request, then the others that its asker could have got.
    pub fn candidates(&self, request: &Request) -> Vec<Candidate> {
        let answer = request.answer.map(|index| self.files[index].found.clone());
        let mut seen = HashSet::new();
        let all = answer.into_iter().chain(self.search(request.asker, &request.name));
        all.filter(|candidate| seen.insert(candidate.file.real.clone())).collect()
    }

    /// The copies of `name` on a file's search path.
    pub fn search(&self, asker: usize, name: &str) -> Vec<Candidate> {
        self.loader.search(name, &self.askers(asker)).collect()
    }

    /// Meets the needs of the files, breadth first.
    fn settle(&mut self) {
        while let Some(file) = self.files.get(self.settled) {
            for name in &file.linkage.clone().needed {
                self.ask(self.settled, name);
            }
            self.settled += 1;
        }
    }

    fn ask(&mut self, asker: usize, name: &str) {
        let key = self.key(name);
        let answer = self.by_name.get(&key).copied().or_else(|| {
            let found = self.loader.search(name, &self.askers(asker)).next();
            let supplied = self
                .supplier
                .as_ref()
                .and_then(|supply| supply(name, &self.files[asker].found, found.as_ref()));
            // What is loaded by its path does not inherit the asker's run path.
            let parent = if supplied.is_some() { 0 } else { asker };
            Some(self.add(supplied.or(found)?, Some(parent)))
        });
        self.by_name.extend(answer.map(|index| (key, index)));
        self.requests.push(Request { name: name.to_owned(), asker, answer });
    }

    fn add(&mut self, found: Candidate, parent: Option<usize>) -> usize {
        if let Some(index) = self.files.iter().position(|file| file.found.file.real == found.file.real) {
            return index;
        }
        let empty = || Arc::new(Linkage::empty(self.files[0].linkage.platform, false));
        let linkage = found.file.linkage.clone().unwrap_or_else(empty);
        if let Some(soname) = &linkage.soname {
            self.by_name.entry(soname.clone()).or_insert(self.files.len());
        }
        self.files.push(Loaded { origin: folder(&found.path), found, linkage, parent });
        self.files.len() - 1
    }

    fn askers(&self, asker: usize) -> Vec<Asker<'_>> {
        let chain = iter::successors(Some(&self.files[asker]), |file| Some(&self.files[file.parent?]));
        chain.map(|file| (file.origin.as_path(), &*file.linkage)).collect()
    }

    fn key(&self, name: &str) -> String {
        if self.files[0].linkage.platform.is_windows() { name.to_ascii_lowercase() } else { name.to_owned() }
    }
}

fn folder(path: &Path) -> PathBuf {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned()
}
