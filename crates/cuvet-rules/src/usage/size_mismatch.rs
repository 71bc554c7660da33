use super::brief;
use crate::Finding;
use crate::phrase::{counted, grouped};

crate::rule! {
    /// A typed copy or view does not fit the memory behind it.
    ///
    /// The Rust library copies whole values: the two sides of a copy must have the same length, and a global
    /// must have exactly the size of the type that it is read or written as. Otherwise part of the data would be
    /// lost, or a neighbouring variable overwritten. A view must cover whole, aligned elements.
    ///
    /// Slice the longer side of a copy. For a global, use the type that the source declares.
    pub static SIZE_MISMATCH = Error("size-mismatch");
}

/// A global of `size` bytes is used as the type `ty` of `type_size` bytes.
pub fn global_size(name: &str, size: u64, ty: &str, type_size: u64) -> Option<Finding> {
    (size != type_size).then(|| {
        let (name, bytes) = (brief(name), counted(size as usize, "byte"));
        let finding =
            SIZE_MISMATCH.finding(format!("`{name}` has {bytes}, but `{ty}` has {}", grouped(type_size)));
        finding.help(match size.checked_rem(type_size) {
            Some(0) => {
                format!("if it is an array, use `[{ty}; {}]` or `Module::global_slice`", size / type_size)
            }
            _ => "use the type that the source declares".into(),
        })
    })
}

/// `size` bytes are viewed as elements of the type `ty`, of `type_size` bytes each.
pub fn whole_elements(size: u64, ty: &str, type_size: u64) -> Option<Finding> {
    (size.checked_rem(type_size) != Some(0)).then(|| {
        let [size, type_size] = [size, type_size].map(|bytes| counted(bytes as usize, "byte"));
        SIZE_MISMATCH
            .finding(format!("{size} cannot be divided into elements of type `{ty}`, which has {type_size}"))
            .help("use the element type that the memory holds")
    })
}

/// Elements of the type `ty` are to start at `address`.
pub fn misaligned(address: u64, ty: &str, alignment: u64) -> Option<Finding> {
    (!address.is_multiple_of(alignment)).then(|| {
        SIZE_MISMATCH
            .finding(format!("{address:#x} is not a multiple of {alignment}, the alignment of `{ty}`"))
            .note("a kernel that reads it faults with \"misaligned address\" (716)")
            .help("check the element type, and that the offset counts elements rather than bytes")
    })
}

/// The two sides of a copy have these numbers of elements.
pub fn unequal_lengths(source: usize, destination: usize) -> Option<Finding> {
    (source != destination).then(|| {
        let message = format!(
            "the source of a copy has {}, but the destination has {}",
            counted(source, "element"),
            grouped(destination as u64)
        );
        SIZE_MISMATCH.finding(message).help("slice the longer side, or allocate enough")
    })
}
