//! What the layer and the supervisor tell each other.
//!
//! The layer finds its [`Settings`] in the folder that it was loaded from. Each process that calls the driver makes
//! one file there, which holds a [`Shared`] block and then [`Record`]s.

mod shared;
mod wire;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use cuvet_sys::{CUresult, Entry};
pub use shared::{Mapping, Shared, Slot};
pub use wire::{Bytes, Local, Wire};
use wire::{enums, structs};

/// The link to the real driver, which the layer names as a library that it needs.
pub const DRIVER_LINK: &str = "libcuvet-driver.so";
pub const SETTINGS_FILE: &str = "settings";
/// A report file is called `TIME-PID` with this extension.
pub const REPORT_EXTENSION: &str = "report";

/// The rank that `torchrun`, `mpirun` or Slurm gave this process.
pub fn rank() -> Option<u32> {
    ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok()?.trim().parse().ok())
}

structs! {
    #[derive(Clone, Copy, Default)]
    struct Settings {
        trace: bool,
        stop: bool,
        sync: bool,
        leaks: bool,
        /// How many bytes of frees to delay.
        quarantine: u64,
    }

    /// A return address, as the file that holds it counts addresses.
    struct Frame {
        library: Arc<PathBuf>,
        address: u64,
    }

    struct PythonFrame {
        file: String,
        function: String,
        line: u32,
    }

    /// Where a call came from, innermost frames first.
    struct Site {
        /// `None` for `fork`.
        call: Option<Entry>,
        frames: Vec<Frame>,
        python: Vec<PythonFrame>,
    }

    /// Something that the driver gave a handle for.
    struct Object {
        kind: Kind,
        handle: u64,
        /// A kernel's symbol, or the file that a module came from.
        name: Option<String>,
        /// For a context.
        device: Option<u32>,
        made: Option<Arc<Site>>,
        context: Option<Arc<Object>>,
        ended: OnceLock<Ending>,
        local: Local<crate::objects::Details>,
    }

    #[derive(Clone)]
    struct Ending {
        /// What was destroyed, if not the thing itself but what held it.
        with: Option<Kind>,
        site: Arc<Site>,
    }

    #[derive(Clone)]
    struct Allocation {
        base: u64,
        size: u64,
        kind: Memory,
        /// A global's symbol.
        name: Option<Arc<String>>,
        made: Arc<Site>,
        /// The context that it dies with.
        context: Option<Arc<Object>>,
        ended: Option<Ending>,
        /// The stream on which it was freed.
        freed_on: Option<u64>,
    }

    /// An address and what lies there.
    #[derive(Clone)]
    struct Pointer {
        address: u64,
        /// The live or freed allocation that holds it.
        allocation: Option<Allocation>,
        /// A live allocation that ends at or a little before it.
        below: Option<Allocation>,
        /// The driver knows it, though the layer saw no allocation.
        unseen: bool,
        /// The host can read it.
        readable: bool,
    }

    /// A pointer that a call reads, writes, frees or asks about.
    struct Access {
        purpose: Purpose,
        side: Side,
        pointer: Pointer,
        length: u64,
        /// The width in bytes and the pitch of a copy of several rows.
        rows: Option<(u64, u64)>,
    }

    /// Eight bytes of a kernel's arguments that may be a bad pointer.
    #[derive(Clone)]
    struct Argument {
        index: u32,
        /// The offset within a larger argument.
        field: Option<u32>,
        pointer: Pointer,
        /// It belongs to a context that the current one has no access to.
        foreign: bool,
        /// It is also the end of a live allocation, into which the word before it points.
        after_range: bool,
    }

    #[derive(Clone, Default)]
    struct Launch {
        /// The kernel's symbol, or for a graph's copy or memset `None`.
        symbol: Option<String>,
        /// Known for a first or suspicious launch, and under `--sync`.
        site: Option<Arc<Site>>,
        /// The offset and size of each parameter.
        params: Vec<(u32, u32)>,
        in_graph: bool,
        stream: u64,
        arguments: Vec<Argument>,
    }

    /// What a refused launch asked for, and the kernel's limits.
    #[derive(Default)]
    struct Request {
        symbol: Option<String>,
        grid: Vec<u32>,
        block: Vec<u32>,
        shared_memory: u32,
        /// The size of a packed argument buffer.
        packed: Option<u64>,
        /// The offset and size of each parameter.
        params: Option<Vec<(u32, u32)>>,
        attributes: Vec<(u32, u32)>,
        image: Option<Arc<Image>>,
    }

    struct Gpu {
        name: String,
        attributes: Vec<(u32, u32)>,
    }

    struct Leak {
        /// One of them.
        allocation: Allocation,
        count: u64,
        bytes: u64,
    }

    /// A call that failed or looks wrong, with all that the history knows about it.
    struct Incident {
        /// From 1; indexes [`Shared::repeats`].
        number: u64,
        call: Entry,
        arguments: Vec<u64>,
        /// `None` if the call has not been made yet.
        status: Option<CUresult>,
        site: Arc<Site>,
        thread: u32,
        context: Option<Arc<Object>>,
        /// Where this thread last changed from one context to another.
        switched: Option<Arc<Site>>,
        gpu: Option<Arc<Gpu>>,
        /// The handles among the arguments that the layer saw made.
        objects: Vec<Arc<Object>>,
        /// The kind of the first handle that is null and may not be.
        null: Option<Kind>,
        /// The driver's own words.
        log: Option<String>,
        /// The call as source code would write it.
        decoded: String,
        trace: Vec<String>,
        detail: Detail,
    }

    /// The first record of a process.
    struct Hello {
        name: String,
        rank: Option<u32>,
        /// `CUDA_LAUNCH_BLOCKING` makes each launch wait.
        blocking: bool,
        /// As `cuDriverGetVersion` counts.
        driver: u32,
        /// The parent, if it had initialised the driver when it forked, and where it did each.
        forked: Option<(u32, (Arc<Site>, Arc<Site>))>,
    }
}

enums! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    enum Kind {
        Context,
        Module,
        Library,
        Function,
        /// A kernel of a library, which belongs to no context.
        Kernel,
        Stream,
        Event,
        Graph,
        GraphExec,
    }

    #[derive(Clone, Copy, PartialEq, Eq)]
    enum Memory {
        Device,
        Managed,
        Pinned,
        Registered,
        StreamOrdered,
        /// Made by a graph, anew at each replay.
        Graph,
        Reserved,
        Mapped,
        Ipc,
        Global,
    }

    #[derive(Clone, Copy, PartialEq, Eq)]
    enum Purpose {
        Source,
        Destination,
        Free,
        Other,
    }

    #[derive(Clone, Copy, PartialEq, Eq)]
    enum Side {
        Host,
        Device,
        Either,
    }

    enum Image {
        /// It starts at this offset of a program or library.
        InFile(place: (Arc<PathBuf>, u64)),
        Copied(bytes: Bytes),
    }

    enum Detail {
        None,
        Accesses(accesses: Vec<Access>),
        /// Launches that the driver accepted: one, or those of a graph.
        Launches(launches: Vec<Launch>),
        Request(request: Request),
        /// The launches since the last synchronisation.
        Fault(launches: Vec<Launch>),
        /// The symbol sought, if any, and the image.
        Image(sought: (Option<String>, Option<Arc<Image>>)),
        ExportTable(id: Bytes),
        /// The bytes asked for, and the free and total bytes.
        Allocation(sizes: (u64, Option<(u64, u64)>)),
        /// How many devices there are.
        Devices(count: u32),
        /// The other threads that have a context.
        Threads(threads: Vec<(u32, Arc<Object>)>),
        /// The thread that began each capture under way, and where.
        Captures(captures: Vec<(u32, Arc<Site>)>),
    }

    enum Record {
        Hello(hello: Hello),
        Incident(incident: Arc<Incident>),
        Leaks(leaks: Vec<Leak>),
        /// The layer has failed and checks no more.
        Off(reason: String),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_survives_the_wire_and_a_cut_one_is_refused() {
        let frames = vec![Frame { library: Arc::new("/lib/é.so".into()), address: 7 }];
        let site = Arc::new(Site { call: Some(Entry::cuInit), frames, python: Vec::new() });
        let forked = Some((1, (site.clone(), site)));
        let record =
            Record::Hello(Hello { name: "a".into(), rank: Some(3), blocking: false, driver: 13000, forked });
        let bytes = record.to_bytes();
        assert_eq!(format!("{:?}", Record::take(&mut &bytes[..]).unwrap()), format!("{record:?}"));
        assert!((0..bytes.len()).all(|end| Record::take(&mut &bytes[..end]).is_none()));
    }
}
