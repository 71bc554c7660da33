//! The kernels and globals of one image.

use serde::Serialize;

use crate::Version;

/// What an image defines.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Symbols {
    /// Its `__global__` functions.
    pub kernels: Vec<Kernel>,
    /// Its variables.
    pub globals: Vec<Global>,
    /// The CUDA release that built it, where it says so.
    pub toolkit: Option<Version>,
}

/// A `__global__` function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    /// The string for `cuModuleGetFunction`.
    pub symbol: String,
    /// Its parameters, in order. From PTX, offsets of parameters aligned above 16 bytes may differ from the GPU's.
    pub params: Vec<Param>,
    /// Registers a thread. PTX does not say.
    pub registers: Option<u32>,
    /// Static shared memory in bytes, with the 1,024 that sm_90 and later reserve. PTX does not say.
    pub shared_memory: Option<u64>,
    /// Stack a thread, in bytes. PTX does not say.
    pub stack: Option<u32>,
    /// `__launch_bounds__`: a block may have as many threads as the product of these.
    pub max_threads: Option<[u32; 3]>,
    /// The one block shape that it accepts.
    pub required_threads: Option<[u32; 3]>,
    /// `__cluster_dims__`.
    pub cluster: Option<[u32; 3]>,
}

impl Kernel {
    /// The length of a packed argument buffer.
    pub fn param_bytes(&self) -> u32 {
        self.params.last().map_or(0, |param| param.offset.saturating_add(param.size))
    }

    /// The most threads that a block may have, where the kernel limits them.
    pub fn launch_bounds(&self) -> Option<u64> {
        let shape = self.max_threads.or(self.required_threads)?;
        Some(shape.iter().fold(1, |product: u64, side| product.saturating_mul((*side).into())))
    }
}

/// One parameter of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    /// Its place in a packed argument buffer.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// The image marks it as a pointer. nvcc does so only from compute_100, so `false` proves nothing.
    pub pointer: bool,
}

/// A variable in device memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Global {
    /// The string for `cuModuleGetGlobal`.
    pub symbol: String,
    /// Its size in bytes.
    pub size: u64,
    /// How it was declared.
    pub space: Space,
}

/// The memory space of a [`Global`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Space {
    /// `__device__`.
    Device,
    /// `__constant__`.
    Constant,
    /// `__managed__`.
    Managed,
}

impl Space {
    /// The keyword that declares it.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Device => "__device__",
            Self::Constant => "__constant__",
            Self::Managed => "__managed__",
        }
    }
}

/// Whether a variable is the compiler's own, such as a string literal.
pub(crate) fn is_generated(symbol: &str) -> bool {
    ["$", ".", "_$", "__nv_reservedSMEM", "__UDT", "__UFT", "__unnamed_", "__cudart_", "___NV_TILE_"]
        .iter()
        .any(|prefix| symbol.starts_with(prefix))
        || symbol.contains("$str")
}
