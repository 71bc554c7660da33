//! The members of wheels and other zip files.

use std::io::{self, BufWriter, Read};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail};
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveEntryWayfinder, ZipSliceArchive};
use rayon::prelude::*;

use super::{Content, Input, Walked, Walker};

/// How many zip files may lie inside one another.
const MAX_DEPTH: usize = 4;
/// The most that one compressed member may unpack to. The largest libraries seen have under 1 GiB.
const MAX_MEMBER_SIZE: u64 = 4 << 30;
/// A larger member is unpacked into a temporary file, so that many cores do not fill the memory.
const MAX_IN_MEMORY: u64 = 64 << 20;

/// The bytes that a zip file and those inside it may still unpack to: 256 MiB and 100 times its size.
pub(super) struct Allowance(AtomicU64);

impl Allowance {
    pub(super) fn of(zip: &[u8]) -> Self {
        Self(AtomicU64::new((256 << 20) + 100 * zip.len() as u64))
    }

    fn take(&self, size: u64) -> Result<()> {
        if self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(size)).is_err() {
            bail!(
                "with its {size} bytes, the archive passes the limit of 256 MiB and 100 times its own size"
            );
        }
        Ok(())
    }
}

struct Member {
    name: String,
    method: CompressionMethod,
    place: ZipArchiveEntryWayfinder,
}

impl<T: Send> Walker<'_, T> {
    pub(super) fn wheel(&self, outer: &Input<'_>, allowance: &Allowance) -> Walked<T> {
        let (archive, members) = match open(outer) {
            Ok(opened) => opened,
            Err(error) => return Walked::failure(outer.path, format!("{error:#}")),
        };
        let members = members.par_iter().with_max_len(1).map(|member| {
            let path = &format!("{}!{}", outer.path, member.name);
            match unpack(&archive, member, allowance) {
                Ok(bytes) => self.input(
                    &Input { path, named: false, depth: outer.depth + 1, bytes: &bytes, ..*outer },
                    allowance,
                ),
                Err(error) => Walked::failure(path, format!("{error:#}")),
            }
        });
        Walked::join(members.collect())
    }
}

fn open<'a>(zip: &Input<'a>) -> Result<(ZipSliceArchive<&'a [u8]>, Vec<Member>)> {
    if zip.depth >= MAX_DEPTH {
        bail!("zip files are nested more than {MAX_DEPTH} deep, which is the limit");
    }
    let archive = ZipArchive::from_slice(zip.bytes).with_context(|| {
        format!("the zip directory is missing from its end, at {} bytes, so it is cut short", zip.bytes.len())
    })?;
    let mut members = Vec::new();
    let mut entries = archive.entries();
    while let Some(entry) = entries.next_entry().context("the zip directory is damaged")? {
        if !entry.is_dir() {
            let name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
            members.push(Member { name, method: entry.compression_method(), place: entry.wayfinder() });
        }
    }
    members.sort_by(|one, other| one.name.cmp(&other.name));
    Ok((archive, members))
}

fn unpack<'a>(
    archive: &'a ZipSliceArchive<&[u8]>,
    member: &Member,
    allowance: &Allowance,
) -> Result<Content<'a>> {
    let size = member.place.uncompressed_size_hint();
    let stored = member.method == CompressionMethod::STORE;
    if !stored && size > MAX_MEMBER_SIZE {
        bail!("it claims to unpack to {size} bytes, and the limit is 4 GiB");
    }
    allowance.take(size)?;
    let entry = archive.get_entry(member.place).context("its zip header is damaged")?;
    let stream: Box<dyn Read> = match member.method {
        CompressionMethod::STORE => Box::new(entry.data()),
        CompressionMethod::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(entry.data())),
        method => bail!("it is compressed with {method}, and cuvet reads stored and deflated members"),
    };
    let mut stream = entry.verifying_reader(stream).take(size + 1);
    let failed = || format!("unpacking from offset {:#x} failed", entry.compressed_data_range().0);
    if stored {
        // Checkpoints are zip files with gigabytes in stored members, so these are verified where they lie.
        io::copy(&mut stream, &mut io::sink()).with_context(failed)?;
        return Ok(Content::Borrowed(entry.data()));
    }
    if size <= MAX_IN_MEMORY {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).with_context(failed)?;
        return Ok(Content::Read(bytes));
    }
    let file = tempfile::tempfile().context("it needs a temporary file: set TMPDIR")?;
    let mut writer = BufWriter::with_capacity(1 << 20, file);
    io::copy(&mut stream, &mut writer).with_context(failed)?;
    Ok(Content::map(&writer.into_inner()?)?)
}
