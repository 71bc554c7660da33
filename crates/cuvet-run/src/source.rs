//! One process's report file, read as it grows.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use cuvet_layer::report::{Bytes, Mapping, REPORT_EXTENSION, Record, Shared, Wire};

pub(crate) struct Source {
    pub(crate) pid: u32,
    pub(crate) shared: Mapping,
    file: File,
    /// The start of a record whose rest has not been written yet.
    unread: Vec<u8>,
}

impl Source {
    /// `None` for any other file, and for one that its process is still setting up.
    pub(crate) fn open(path: &Path) -> Option<Self> {
        path.extension().filter(|extension| *extension == REPORT_EXTENSION)?;
        let pid = path.file_stem()?.to_str()?.split_once('-')?.1.parse().ok()?;
        let mut file = File::options().read(true).write(true).open(path).ok()?;
        let shared = Mapping::new(&file).ok()?;
        file.seek(SeekFrom::Start(size_of::<Shared>() as u64)).ok()?;
        Some(Self { pid, shared, file, unread: Vec::new() })
    }

    /// The records that have become whole since the last call.
    pub(crate) fn read(&mut self) -> Vec<Record> {
        if self.file.read_to_end(&mut self.unread).unwrap_or(0) == 0 {
            return Vec::new();
        }
        let (mut records, mut used) = (Vec::new(), 0);
        let mut rest = &self.unread[..];
        while let Some(Bytes(record)) = Bytes::take(&mut rest) {
            records.extend(Record::take(&mut &record[..]));
            used = self.unread.len() - rest.len();
        }
        self.unread = self.unread.split_off(used);
        self.release_space();
        records
    }

    /// What has been read need not stay on the disk for days. Where that fails, it merely stays.
    fn release_space(&mut self) {
        let Ok(end) = self.file.stream_position() else { return };
        let (start, end) = (size_of::<Shared>() as i64, end as i64);
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: the descriptor is open, and the range lies after the mapped block.
        unsafe { libc::fallocate(self.file.as_raw_fd(), mode, start as _, (end - start) as _) };
    }

    pub(crate) fn is_running(&self) -> bool {
        Path::new("/proc").join(self.pid.to_string()).exists()
    }

    /// Neither ending, nor ended and waiting for its parent.
    pub(crate) fn is_at_work(&self) -> bool {
        !self.shared.exited.load(Relaxed) && fs::read_link(format!("/proc/{}/exe", self.pid)).is_ok()
    }
}
