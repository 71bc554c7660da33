//! Reads what is asked of one file, while its bytes are at hand.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cuvet_image::{
    Arch, Codec, Error, Format, Image, Kernel, Kind, Module, Place, Runtime, Scan, Space, Version,
};
use cuvet_rules::compat::Release;
use cuvet_rules::phrase::grouped;
use indicatif::ProgressBar;

use super::Args;
use super::extract::Extractor;
use super::names::{Named, Names};
use crate::files::{Input, parts, unpack_each};

/// A summary unpacks a file's images whole up to this size; above it, one cubin of each module tells the toolkit.
const READ_WHOLE: u64 = 32 << 20;
const READ_SAMPLE: u64 = 256 << 10;

pub(super) struct File {
    pub(super) path: String,
    pub(super) format: Format,
    pub(super) size: u64,
    pub(super) runtime: Option<Runtime>,
    /// Those of all its images, whatever `--arch` says.
    pub(super) architectures: BTreeSet<Arch>,
    pub(super) modules: Vec<ModuleView>,
}

pub(super) struct ModuleView {
    pub(super) offset: usize,
    pub(super) relocatable: bool,
    pub(super) images: Vec<ImageView>,
}

pub(super) struct ImageView {
    /// Its position among all its module's images.
    pub(super) index: usize,
    pub(super) kind: Kind,
    pub(super) arch: Arch,
    pub(super) ptx_version: Option<Version>,
    pub(super) size: u64,
    pub(super) stored_size: u64,
    pub(super) codec: Codec,
    pub(super) grouped: bool,
    pub(super) toolkit: Option<Version>,
    pub(super) symbols: Option<SymbolsView>,
}

#[derive(Default)]
pub(super) struct SymbolsView {
    /// Each kernel's own symbol is moved into its name.
    pub(super) kernels: Vec<(Arc<Named>, Kernel)>,
    pub(super) globals: Vec<(Arc<Named>, u64, Space)>,
}

impl File {
    /// The images that can run. A linked file's relocatable copies repeat these, so they count only alone.
    pub(super) fn counted_modules(&self) -> impl Iterator<Item = &ModuleView> + Clone {
        let unlinked = self.modules.iter().all(|module| module.relocatable);
        self.modules.iter().filter(move |module| unlinked || !module.relocatable)
    }

    pub(super) fn counted_images(&self) -> impl Iterator<Item = &ImageView> + Clone {
        self.counted_modules().flat_map(|module| &module.images)
    }

    /// The releases that built it. PTX alone tells the first release that writes its version.
    pub(super) fn toolkits(&self) -> BTreeSet<Version> {
        let stated: BTreeSet<Version> = self.counted_images().filter_map(|image| image.toolkit).collect();
        let implied = || {
            self.counted_images()
                .filter_map(|image| Some(Release::for_ptx(image.ptx_version?)?.cuda))
                .collect()
        };
        if stated.is_empty() { implied() } else { stated }
    }
}

pub(super) struct Reader<'a> {
    pub(super) args: &'a Args,
    pub(super) names: &'a Names,
    pub(super) extractor: Option<&'a Extractor<'a>>,
    pub(super) progress: &'a ProgressBar,
}

impl Reader<'_> {
    /// The file, or the members of a static library, each with the user's path that led to it.
    pub(super) fn read(
        &self,
        input: &Input<'_>,
        scan: &Scan<'_>,
        errors: &mut Vec<Error>,
    ) -> Option<Vec<(usize, File)>> {
        if scan.modules.is_empty() && !(input.named && errors.is_empty()) {
            return None;
        }
        let (runtime, modules) =
            rayon::join(|| Runtime::of(input.bytes), || self.modules(input, &scan.modules, errors));
        let mut modules = modules.into_iter().enumerate().peekable();
        let files = parts(input, scan).into_iter().map(|(path, range)| {
            let own = &scan.modules[range.clone()];
            let views =
                std::iter::from_fn(|| modules.next_if(|(index, _)| *index < range.end)).map(|(_, view)| view);
            let file = File {
                size: if path == input.path {
                    input.bytes.len() as u64
                } else {
                    own.iter().map(|module| module.bytes.len() as u64).sum()
                },
                path,
                format: scan.format,
                runtime,
                architectures: own.iter().flat_map(|module| &module.images).map(|image| image.arch).collect(),
                modules: views.filter(|view| self.args.arch.is_empty() || !view.images.is_empty()).collect(),
            };
            (input.root, file)
        });
        Some(files.collect())
    }

    fn modules(&self, input: &Input<'_>, modules: &[Module<'_>], errors: &mut Vec<Error>) -> Vec<ModuleView> {
        let mut views: Vec<ModuleView> = modules.iter().map(|module| self.view(module)).collect();
        let places = self.images_to_unpack(&views);
        let images: Vec<&Image<'_>> = places
            .iter()
            .map(|(module, view)| &modules[*module].images[views[*module].images[*view].index])
            .collect();
        let done = AtomicUsize::new(0);
        let contents = unpack_each(&images, |position, bytes| {
            let done = done.fetch_add(1, Ordering::Relaxed) + 1;
            if done.is_multiple_of(16) && !self.progress.is_hidden() {
                self.progress.set_message(format!(
                    "unpacking image {} of {}",
                    grouped(done as u64),
                    grouped(images.len() as u64)
                ));
            }
            let (image, (module, view)) = (images[position], places[position]);
            if let Some(extractor) = self.extractor {
                extractor.write(
                    input,
                    (module, views[module].images[view].index),
                    modules[module].relocatable,
                    image,
                    bytes,
                );
            }
            self.content(image, bytes, modules[module].place == Place::File)
        });
        for ((module, view), content) in places.into_iter().zip(contents) {
            let view = &mut views[module].images[view];
            match content {
                Ok(content) => (view.toolkit, view.symbols) = content,
                Err(error) => errors.push(error),
            }
        }
        views
    }

    fn view(&self, module: &Module<'_>) -> ModuleView {
        let images = module.images.iter().enumerate().filter(|(_, image)| self.args.wants(image.arch));
        let images = images.map(|(index, image)| ImageView {
            index,
            kind: image.kind,
            arch: image.arch,
            ptx_version: image.ptx_version,
            size: image.size,
            stored_size: image.stored_size(),
            codec: image.packed.codec,
            grouped: image.group_position.is_some(),
            toolkit: None,
            symbols: self.args.lists_symbols().then(SymbolsView::default),
        });
        ModuleView { offset: module.offset, relocatable: module.relocatable, images: images.collect() }
    }

    /// Positions in `views`: the module, and the image among its views.
    fn images_to_unpack(&self, views: &[ModuleView]) -> Vec<(usize, usize)> {
        let readable = |image: &ImageView| matches!(image.kind, Kind::Cubin | Kind::Ptx);
        let total = views
            .iter()
            .flat_map(|view| &view.images)
            .fold(0, |sum: u64, image| sum.saturating_add(image.size));
        let mut places = Vec::new();
        for (module, view) in views.iter().enumerate() {
            let images = view.images.iter().enumerate();
            if self.extractor.is_some() || self.args.lists_symbols() || total <= READ_WHOLE {
                places.extend(
                    images
                        .filter(|(_, image)| self.extractor.is_some() || readable(image))
                        .map(|(view, _)| (module, view)),
                );
            } else {
                let smallest =
                    images.filter(|(_, image)| image.kind == Kind::Cubin).min_by_key(|(_, image)| image.size);
                let cheap = |image: &ImageView| {
                    image.size <= READ_SAMPLE || image.codec == Codec::None || places.len() < 2
                };
                let sample = smallest.filter(|(_, image)| cheap(image));
                places.extend(sample.map(|(view, _)| (module, view)));
            }
        }
        places
    }

    /// With `verify`, even a summary reads the image through, so that damage to a bare one is reported.
    fn content(
        &self,
        image: &Image<'_>,
        bytes: &[u8],
        verify: bool,
    ) -> Result<(Option<Version>, Option<SymbolsView>), Error> {
        if !self.args.lists_symbols() {
            return Ok((
                if verify { image.symbols_in(bytes)?.toolkit } else { image.toolkit_in(bytes) },
                None,
            ));
        }
        let symbols = image.symbols_in(bytes)?;
        let kernels = symbols
            .kernels
            .into_iter()
            .filter_map(|mut kernel| Some((self.names.get(std::mem::take(&mut kernel.symbol))?, kernel)));
        let globals = symbols
            .globals
            .into_iter()
            .filter_map(|global| Some((self.names.get(global.symbol)?, global.size, global.space)));
        Ok((symbols.toolkit, Some(SymbolsView { kernels: kernels.collect(), globals: globals.collect() })))
    }
}
