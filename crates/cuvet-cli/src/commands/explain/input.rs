//! What is to be explained: words on the command line, a file or standard input.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cuvet_rules::phrase;

const LARGEST_LOG: u64 = 2 << 30;

pub(super) struct Input {
    pub(super) bytes: Vec<u8>,
    /// The only argument, if it names no file.
    word: Option<PathBuf>,
}

impl Input {
    pub(super) fn read(query: &[OsString]) -> Result<Self> {
        let bytes = match query {
            [] if io::stdin().is_terminal() => {
                bail!(
                    "give an error's number, name or message, a rule, a log file, or `-` for standard input"
                )
            }
            [] => standard_input()?,
            [only] if only == "-" => standard_input()?,
            [only] if is_file(Path::new(only)) => file(Path::new(only))?,
            several if several.iter().all(|word| is_file(Path::new(word))) => {
                let logs: Result<Vec<_>> = several.iter().map(|path| file(Path::new(path))).collect();
                let text = |log: &Vec<u8>| encoding_rs::UTF_8.decode(log).0.into_owned();
                logs?.iter().map(text).collect::<Vec<_>>().join("\n").into_bytes()
            }
            words => {
                let bytes = words.join(" ".as_ref()).into_encoded_bytes();
                return Ok(Self { bytes, word: (words.len() == 1).then(|| words[0].clone().into()) });
            }
        };
        Ok(Self { bytes, word: None })
    }

    /// An argument that means nothing as text and looks like a path was meant as one.
    pub(super) fn refuse_missing_file(&self) -> Result<()> {
        let Some(path) = &self.word else { return Ok(()) };
        ensure!(!path.is_dir(), "{} is a folder; give one log file", path.display());
        let text = path.to_string_lossy();
        let is_log =
            path.extension().is_some_and(|end| ["log", "txt", "out", "err"].iter().any(|log| end == *log));
        ensure!(
            text.contains(char::is_whitespace) || !(is_log || text.contains('/')),
            "there is no file {text}"
        );
        Ok(())
    }
}

/// A number is a code even where a file has that name, as `./700` would say.
fn is_file(path: &Path) -> bool {
    let is_number = path.to_str().is_some_and(|text| text.parse::<u32>().is_ok());
    !is_number && path.metadata().is_ok_and(|metadata| !metadata.is_dir())
}

fn standard_input() -> Result<Vec<u8>> {
    log(io::stdin(), 0).context("cannot read standard input")
}

fn file(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        log(file, size)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn log(mut source: impl Read, size: u64) -> Result<Vec<u8>> {
    let too_large =
        || format!("a log may have {}; pass a part, as with `tail -c 1G`", phrase::bytes(LARGEST_LOG));
    ensure!(size <= LARGEST_LOG, too_large());
    let mut bytes = Vec::with_capacity(size as usize + 1);
    source.by_ref().take(4).read_to_end(&mut bytes)?;
    // A program holds the text of every error that it can print, and would be explained as if it had failed.
    match bytes[..] {
        [0x7f, b'E', b'L', b'F'] | [b'M', b'Z', 0x78 | 0x90, 0] | [b'P', b'K', 3, 4] => {
            bail!(
                "it is a program, library or archive, not a log; `cuvet check` and `cuvet inspect` read those"
            )
        }
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd] | [0xfd, b'7', b'z', b'X'] => {
            bail!("it is compressed; unpack it into `cuvet explain -`")
        }
        _ => source.take(LARGEST_LOG).read_to_end(&mut bytes)?,
    };
    ensure!(bytes.len() as u64 <= LARGEST_LOG, too_large());
    Ok(bytes)
}
