//! Why bytes could not be read.

/// A fault in a file: the place and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at offset {offset:#x}: {cause}")]
pub struct Error {
    /// Where the faulty structure starts, in the bytes that were scanned.
    pub offset: usize,
    /// What is wrong with it.
    pub cause: String,
}

impl Error {
    pub(crate) fn new(offset: usize, cause: impl Into<String>) -> Self {
        Self { offset, cause: cause.into() }
    }
}
