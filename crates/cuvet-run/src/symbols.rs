//! From an address in a file to functions and source lines.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use addr2line::Context;
use addr2line::gimli::{Dwarf, EndianSlice, NativeEndian, SectionId};
use cuvet_layer::report::Frame;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol};

/// Libraries that programs compile as they go would otherwise pile up.
const FILES_KEPT: usize = 512;

pub(crate) fn map(path: &Path) -> io::Result<Mmap> {
    // SAFETY: the file is only read. A linker replaces a file rather than changing it while it is in use.
    unsafe { Mmap::map(&File::open(path)?) }
}

/// One function's part in a frame; inlined functions have one each.
#[derive(Clone, Debug, Default)]
pub(crate) struct Line {
    pub(crate) symbol: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
}

type Reader = EndianSlice<'static, NativeEndian>;

/// The fields borrow from `bytes`, which is dropped last.
struct Binary {
    file: object::File<'static>,
    /// Read when a line is first wanted.
    dwarf: Option<Option<Context<Reader>>>,
    symbols: HashMap<u64, Option<Rc<str>>>,
    has_runtime: Option<bool>,
    bytes: Mmap,
}

impl Binary {
    fn open(path: &Path) -> Option<Self> {
        let bytes = map(path).ok()?;
        // SAFETY: the mapping stays where it is until the `Binary` is dropped, and no borrow of it leaves the `Binary`.
        let file = object::File::parse(unsafe { &*std::ptr::from_ref::<[u8]>(&bytes) }).ok()?;
        Some(Self { file, dwarf: None, symbols: HashMap::new(), has_runtime: None, bytes })
    }

    /// Few addresses are ever asked for, so one pass over the table beats sorting it.
    fn symbol(&mut self, address: u64) -> Option<Rc<str>> {
        let search = || {
            let mut symbols = self.file.symbols().chain(self.file.dynamic_symbols());
            let holder = symbols.find(|symbol| address.wrapping_sub(symbol.address()) < symbol.size())?;
            holder.name().ok().map(Rc::from)
        };
        self.symbols.entry(address).or_insert_with(search).clone()
    }

    fn lines(&mut self, address: u64) -> Option<Vec<Line>> {
        let section = |id: SectionId| {
            let plain = |it: &object::Section| {
                it.compressed_file_range().is_ok_and(|it| it.format == object::CompressionFormat::None)
            };
            let data =
                self.file.section_by_name(id.name()).filter(plain).and_then(|section| section.data().ok());
            Ok::<_, ()>(Reader::new(data.unwrap_or_default(), NativeEndian::default()))
        };
        let dwarf = self.dwarf.get_or_insert_with(|| Context::from_dwarf(Dwarf::load(section).ok()?).ok());
        let mut frames = dwarf.as_ref()?.find_frames(address).skip_all_loads().ok()?;
        let lines = std::iter::from_fn(|| frames.next().ok()?).map(|frame| Line {
            symbol: frame.function.and_then(|function| Some(function.raw_name().ok()?.into_owned())),
            file: frame.location.as_ref().and_then(|location| location.file).map(str::to_owned),
            line: frame.location.and_then(|location| location.line),
        });
        Some(lines.collect())
    }
}

/// A file's size, and when it was last written.
type Stamp = (u64, SystemTime);

#[derive(Default)]
pub(crate) struct Symbols(HashMap<PathBuf, (Option<Stamp>, Option<Binary>)>);

impl Symbols {
    fn binary(&mut self, frame: &Frame) -> Option<&mut Binary> {
        if self.0.len() > FILES_KEPT {
            self.0.clear();
        }
        // A script may build a program anew, or copy another over it. The old mapping would then give wrong lines, or
        // end the command where the file has shrunk.
        let stamp = frame.library.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok();
        let known = self.0.entry(frame.library.to_path_buf()).or_default();
        if stamp.is_some() && stamp != known.0 {
            *known = (stamp, Binary::open(&frame.library));
        }
        known.1.as_mut()
    }

    /// The symbol of the function that made the call. The return address may already be in the next one.
    pub(crate) fn symbol(&mut self, frame: &Frame) -> Option<Rc<str>> {
        self.binary(frame)?.symbol(frame.address.wrapping_sub(1))
    }

    pub(crate) fn calls_through_runtime(&mut self, frame: &Frame, function: &str) -> bool {
        self.binary(frame).is_some_and(|binary| {
            let imported = binary.file.dynamic_symbols().any(|symbol| symbol.name() == Ok(function));
            !imported
                && *binary
                    .has_runtime
                    .get_or_insert_with(|| cuvet_image::Runtime::of(&binary.bytes).is_some())
        })
    }

    /// At least one line, innermost first.
    pub(crate) fn lines(&mut self, frame: &Frame) -> Vec<Line> {
        let address = frame.address.wrapping_sub(1);
        let mut lines = self.binary(frame).and_then(|binary| binary.lines(address)).unwrap_or_default();
        let mut outermost = lines.pop().unwrap_or_default();
        // The debug information of a static function lacks its mangled name, and so its scope.
        outermost.symbol = self.symbol(frame).map(|symbol| symbol.to_string()).or(outermost.symbol);
        lines.push(outermost);
        lines
    }
}
