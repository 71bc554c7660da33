//! Chooses the image to load. Written apart from cuvet's rules, so that tests compare two opinions.

use cuvet_image::{Image, Kind, Length, Suffix, Symbols, Version, image_length, scan};

use super::*;

/// Why an image does not load: the code, and the JIT's log.
pub(super) type Refusal = (CUresult, String);

/// The bytes of an image known only by its address.
pub(super) unsafe fn at(address: *const c_void) -> Outcome<&'static [u8]> {
    valid(!address.is_null())?;
    let mut known = 0;
    loop {
        match image_length(std::slice::from_raw_parts(address.cast(), known)) {
            Length::AtLeast(more) => known = more as usize,
            Length::Known(length) => return Ok(std::slice::from_raw_parts(address.cast(), length as usize)),
            Length::Wrapped(fatbin) => return at(fatbin as _),
            Length::Text => return Ok(CStr::from_ptr(address.cast()).to_bytes()),
        }
    }
}

fn newest_ptx() -> Version {
    let Version { major, minor } = Version::from_cuda_number(MACHINE.version);
    Version::new(
        major - 4,
        match (major, minor) {
            (12, 6) => 5,
            (12, 9) => 8,
            _ => minor,
        },
    )
}

fn suits(image: &Image<'_>, gpu: u16) -> bool {
    let same_family = image.arch.major() == gpu / 10;
    image.arch.number <= gpu
        && match (image.kind, image.arch.suffix) {
            (Kind::Cubin | Kind::Ptx, Suffix::Exact) => image.arch.number == gpu,
            (Kind::Cubin, _) | (Kind::Ptx, Suffix::Family) => same_family,
            (Kind::Ptx, Suffix::None) => true,
            _ => false,
        }
}

pub(super) fn load(bytes: &[u8], gpu: u32) -> Result<Symbols, Refusal> {
    let refuse = |code| (code, String::new());
    let found = scan(bytes);
    let module = found.modules.first().filter(|module| module.offset == 0);
    let module = module.ok_or(refuse(CUresult::INVALID_IMAGE))?;
    let candidates = module.images.iter().rev().filter(|image| suits(image, gpu as u16));
    let Some(image) = candidates.max_by_key(|image| (image.kind == Kind::Cubin, image.arch)) else {
        return Err(match module.images.as_slice() {
            [ptx] if !module.fatbin && ptx.kind == Kind::Ptx => {
                (CUresult::INVALID_PTX, format!("ptxas fatal   : the target {} is above sm_{gpu}", ptx.arch))
            }
            _ => refuse(CUresult::NO_BINARY_FOR_GPU),
        });
    };
    match image.ptx_version.filter(|version| image.kind == Kind::Ptx && *version > newest_ptx()) {
        Some(version) => Err((
            CUresult::UNSUPPORTED_PTX_VERSION,
            format!("ptxas fatal   : Unsupported .version {version}"),
        )),
        None => image.symbols().or(Err(refuse(CUresult::INVALID_IMAGE))),
    }
}
