//! The loader model against glibc's loader, on generated trees of libraries.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuvet_host::loader::{Loader, Process};
use cuvet_rules::machine::Reason;
use cuvet_testkit::succeed;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

const FOLDERS: usize = 4;
const NAMES: usize = 5;

/// The headers of one generated file.
#[derive(Clone, Debug)]
struct Headers {
    needed: Vec<usize>,
    rpath: Option<Vec<String>>,
    runpath: Option<Vec<String>>,
    /// It calls itself by this name, which need not be that of its file.
    soname: Option<usize>,
}

#[derive(Clone, Debug)]
enum Entry {
    Library(Headers),
    OtherProcessor,
    Empty,
    LinkTo(usize, usize),
}

#[derive(Clone, Debug)]
struct Tree {
    /// By folder, then by name.
    entries: Vec<Option<Entry>>,
    program: Headers,
    through_link: bool,
    library_path: Vec<String>,
    preload: Option<String>,
}

fn name(number: usize) -> String {
    format!("libgen{number}.so.1")
}

/// `ROOT` stands for the tree's folder.
fn search_path() -> impl Strategy<Value = Vec<String>> {
    let spellings = ["ROOT/d#", "ROOT/d#/", "$ORIGIN/../d#", "${ORIGIN}/../d#", "$ORIGIN", "ROOT/absent"];
    let entry = (proptest::sample::select(spellings.to_vec()), 0..FOLDERS);
    vec(entry.prop_map(|(spelling, folder)| spelling.replace('#', &folder.to_string())), 1..4)
}

fn headers(least_needed: usize) -> impl Strategy<Value = Headers> {
    let paths = (option::weighted(0.5, search_path()), option::weighted(0.4, search_path()));
    (vec(0..NAMES, least_needed..4), paths, option::weighted(0.15, 0..NAMES))
        .prop_map(|(needed, (rpath, runpath), soname)| Headers { needed, rpath, runpath, soname })
}

fn tree() -> impl Strategy<Value = Tree> {
    let entry = prop_oneof![
        30 => headers(0).prop_map(Entry::Library),
        2 => Just(Entry::OtherProcessor),
        1 => Just(Entry::Empty),
        4 => (0..FOLDERS, 0..NAMES).prop_map(|(folder, name)| Entry::LinkTo(folder, name)),
    ];
    let preload = (0..=FOLDERS, 0..NAMES).prop_map(|(folder, number)| {
        if folder < FOLDERS { format!("ROOT/d{folder}/{}", name(number)) } else { name(number) }
    });
    let environment = (option::weighted(0.7, search_path()), option::weighted(0.3, preload));
    (vec(option::weighted(0.75, entry), FOLDERS * NAMES), headers(1), any::<bool>(), environment).prop_map(
        |(entries, program, through_link, (library_path, preload))| Tree {
            entries,
            program: Headers { soname: None, ..program },
            through_link,
            library_path: library_path.unwrap_or_default(),
            preload,
        },
    )
}

/// What this test's own executable tells about the platform.
struct Native {
    machine: u16,
    interpreter: PathBuf,
}

impl Native {
    fn new() -> Self {
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let interpreter = maps.split_whitespace().find(|word| word.contains("/ld-")).unwrap().into();
        let header = fs::read(&interpreter).unwrap();
        Self { machine: u16::from_le_bytes([header[18], header[19]]), interpreter }
    }

    /// The least ELF file that the loader maps. A linker would take minutes over thousands of them.
    fn elf(&self, headers: &Headers, root: &str, program: bool, machine: u16) -> Vec<u8> {
        let mut strings = vec![0];
        let mut add = |text: String| {
            strings.extend(text.bytes().chain([0]));
            (strings.len() - text.len() - 1) as u64
        };
        let list = |entries: &Vec<String>| entries.join(":").replace("ROOT", root);
        let mut dynamic: Vec<[u64; 2]> =
            headers.needed.iter().map(|number| [1, add(name(*number))]).collect();
        dynamic.extend(headers.soname.map(|number| [14, add(name(number))]));
        dynamic.extend(headers.rpath.as_ref().map(|path| [15, add(list(path))]));
        dynamic.extend(headers.runpath.as_ref().map(|path| [29, add(list(path))]));
        let interpreter = add(self.interpreter.display().to_string());
        // The header, the segments, the dynamic table at 512, an empty symbol table at 992, strings at 1024.
        dynamic.extend([[5, 1024], [10, strings.len() as u64], [6, 992], [11, 24], [0, 0]]);
        let size = 1024 + strings.len() as u64;
        let mut segments = vec![(1, 0, size), (2, 512, 16 * dynamic.len() as u64)];
        if program {
            segments
                .splice(0..0, [(6, 64, 4 * 56), (3, 1024 + interpreter, strings.len() as u64 - interpreter)]);
        }
        let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x03\0".to_vec();
        file.extend(machine.to_le_bytes().into_iter().chain(1u32.to_le_bytes()));
        file.extend([0u64, 64, 0].iter().flat_map(|word| word.to_le_bytes()));
        file.extend(
            [0u16, 0, 64, 56, segments.len() as u16, 0, 0, 0].iter().flat_map(|half| half.to_le_bytes()),
        );
        for (kind, start, size) in segments {
            let words =
                [kind | 6 << 32, start, start, start, size, size, if kind == 1 { 1 << 16 } else { 1 }];
            file.extend(words.iter().flat_map(|word: &u64| word.to_le_bytes()));
        }
        file.resize(512, 0);
        file.extend(dynamic.iter().flatten().flat_map(|word| word.to_le_bytes()));
        file.resize(1024, 0);
        [file, strings].concat()
    }

    /// Writes the tree, and returns the path by which the program is started.
    fn plant(&self, tree: &Tree, root: &Path) -> PathBuf {
        let text = root.to_str().unwrap();
        let place = |folder: usize, number| root.join(format!("d{folder}")).join(name(number));
        for (index, entry) in tree.entries.iter().enumerate() {
            let path = place(index / NAMES, index % NAMES);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match entry {
                Some(Entry::Library(headers)) => {
                    fs::write(path, self.elf(headers, text, false, self.machine))
                }
                Some(Entry::OtherProcessor) => fs::write(path, self.elf(&tree.program, text, false, 243)),
                Some(Entry::Empty) => fs::write(path, ""),
                // Links lead only backwards, so that there are no loops.
                Some(Entry::LinkTo(folder, number)) if folder * NAMES + number < index => {
                    symlink(place(*folder, *number), path)
                }
                _ => Ok(()),
            }
            .unwrap();
        }
        // A child writes the program: one written here could be held open by another test's fork.
        let (draft, program, link) = (root.join("draft"), root.join("d0/program"), root.join("link"));
        fs::write(&draft, self.elf(&tree.program, text, true, self.machine)).unwrap();
        succeed(Command::new("install").args([&draft, &program]));
        symlink(&program, &link).unwrap();
        if tree.through_link { link } else { program }
    }
}

/// The files that glibc maps, in order; `None` if it refuses a file.
fn real_loader(program: &Path, loader: &Loader, root: &Path) -> Option<Vec<PathBuf>> {
    let mut command = Command::new(program);
    command.env_clear().env("LD_TRACE_LOADED_OBJECTS", "1").env("LD_LIBRARY_PATH", &loader.library_path);
    let output = command.env("LD_PRELOAD", &loader.preload).output().unwrap();
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(complaint.contains("file too short"), "{}: {complaint}", output.status);
        return None;
    }
    let listing = String::from_utf8(output.stdout).unwrap();
    let word = |line: &str| {
        line.split_whitespace().find(|word| Path::new(word).starts_with(root)).map(PathBuf::from)
    };
    // A program does not start with a library missing, and the listing is not exact past that point.
    let lines = listing.lines().take_while(|line| !line.ends_with("not found"));
    Some(lines.filter_map(word).chain(listing.contains("not found").then(PathBuf::new)).collect())
}

#[test]
fn the_model_maps_what_glibc_maps() {
    let native = Native::new();
    let reasons = std::cell::RefCell::new(HashMap::<Reason, usize>::new());
    let config =
        Config { cases: 600, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&tree(), |tree| {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let program = native.plant(&tree, &root);
        let mut loader = Loader::default();
        loader.library_path = tree.library_path.join(":").replace("ROOT", root.to_str().unwrap());
        loader.preload = tree.preload.clone().unwrap_or_default().replace("ROOT", root.to_str().unwrap());

        let process = Process::start(&loader, &program).unwrap();
        let files = &process.files[1..];
        let refused = files.iter().any(|file| file.found.file.linkage.is_none());
        let missing = process.requests.iter().any(|request| request.answer.is_none());
        let modelled: Vec<_> = files.iter().map(|file| file.found.path.clone()).collect();
        match real_loader(&program, &loader, &root) {
            None => prop_assert!(refused || missing),
            Some(real) if real.last() == Some(&PathBuf::new()) => {
                prop_assert!(
                    missing && modelled.starts_with(&real[..real.len() - 1]),
                    "{modelled:?} {real:?}"
                );
            }
            Some(real) => {
                prop_assert_eq!((modelled, missing, refused), (real, false, false));
                files
                    .iter()
                    .for_each(|file| *reasons.borrow_mut().entry(file.found.reason).or_default() += 1);
            }
        }
        Ok(())
    });
    outcome.unwrap();
    let reasons = reasons.into_inner();
    for reason in [Reason::Preload, Reason::Rpath, Reason::LdLibraryPath, Reason::Runpath] {
        assert!(reasons[&reason] >= 20, "too few cases: {reasons:?}");
    }
}

#[test]
fn the_cache_is_read_as_ldconfig_wrote_it() {
    let native = Native::new();
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    // The names sort against the order of the configuration.
    let folders = ["z-compat", "a-host"].map(|name| root.join(name));
    for folder in &folders {
        fs::create_dir(folder).unwrap();
        let headers = Headers { needed: Vec::new(), rpath: None, runpath: None, soname: Some(0) };
        fs::write(folder.join(name(0)), native.elf(&headers, "", false, native.machine)).unwrap();
    }
    let listed = format!("{}\n{}\n", folders[0].display(), folders[1].display());
    fs::write(root.join("ld.so.conf"), listed).unwrap();
    for format in ["new", "compat"] {
        let mut ldconfig = Command::new("/sbin/ldconfig");
        ldconfig.args(["-X", "-i", "-c", format, "-f"]).arg(root.join("ld.so.conf"));
        succeed(ldconfig.arg("-C").arg(root.join("cache")));
        let found = Loader::default().with_cache(&root.join("cache")).find(&name(0));
        let found: Vec<_> = found.into_iter().map(|copy| (copy.path, copy.reason)).collect();
        assert_eq!(found, folders.clone().map(|folder| (folder.join(name(0)), Reason::LdSoCache)));
    }
}

#[test]
fn a_system_program_gets_what_ldd_says() {
    let program = Path::new("/bin/ls");
    let listing = succeed(Command::new("ldd").arg(program));
    let loader = Loader::of_this_machine();
    let process = Process::start(&loader, program).unwrap();
    let pairs: Vec<_> = listing.lines().filter_map(|line| line.trim().split_once(" => ")).collect();
    assert!(!pairs.is_empty());
    for (name, rest) in pairs {
        let request = process.requests.iter().find(|request| request.name == name).unwrap();
        assert_eq!(process.files[request.answer.unwrap()].found.path.to_str(), rest.split(' ').next());
    }
}
