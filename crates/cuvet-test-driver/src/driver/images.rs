//! Chooses the image to load. Written apart from cuvet's rules, so that tests compare two opinions.

use cuvet_image::{Image, Kind, Length, Suffix, Symbols, Version, image_length, scan};

use super::*;

/// What the runtime passes in place of a fatbin: this magic, a version, and the fatbin's address.
const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();

/// Why an image does not load: the code, and the JIT's log.
pub(super) type Refusal = (CUresult, String);

/// The bytes of an image known only by its address.
pub(super) unsafe fn at(address: *const c_void) -> Outcome<&'static [u8]> {
    valid(!address.is_null())?;
    if libc::strncmp(address.cast(), WRAPPER_MAGIC.as_ptr().cast(), 4) == 0 {
        return at(*address.cast::<*const c_void>().add(1));
    }
    let mut known = 0;
    loop {
        match image_length(std::slice::from_raw_parts(address.cast(), known)) {
            Length::Need(more) => known = more,
            Length::Exactly(length) => return Ok(std::slice::from_raw_parts(address.cast(), length)),
            _ => return Ok(CStr::from_ptr(address.cast()).to_bytes()),
        }
    }
}

fn newest_ptx() -> Version {
    let (major, minor) = ((MACHINE.version / 1000) as u16, (MACHINE.version % 1000 / 10) as u16);
    Version::new(major - 4, minor.min(if major == 12 { 8 } else { minor }))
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
        Some(version) => {
            Err((CUresult::UNSUPPORTED_PTX_VERSION, format!("ptxas fatal   : Unsupported .version {version}")))
        }
        None => image.symbols().or(Err(refuse(CUresult::INVALID_IMAGE))),
    }
}
