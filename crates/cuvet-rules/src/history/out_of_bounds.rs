use super::{Allocation, Use};
use crate::Finding;
use crate::phrase::{counted, grouped};

crate::rule! {
    /// A copy or a memset runs past the end of an allocation or a variable.
    ///
    /// Sizes are in bytes, not elements. For a copy of several rows, the last byte lies at
    /// `(rows - 1) × pitch + width`, and the pitch is in bytes too. The size of a variable is that of its declared type.
    ///
    /// Compute the size of the allocation and of the copy from the same numbers.
    pub static OUT_OF_BOUNDS = Error("out-of-bounds");
}

/// Judges `length` bytes from a pointer into `allocation`.
pub fn out_of_bounds(pointer: &Use, length: u64, allocation: &Allocation) -> Option<Finding> {
    let offset = pointer.address.checked_sub(allocation.base)?;
    let room = allocation.size.saturating_sub(offset);
    let excess = length.checked_sub(room).filter(|&excess| excess > 0)?;
    let size = grouped(allocation.size);
    let holder = match &allocation.name {
        Some(name) => format!("`{name}`, which has {size}"),
        None => format!("an allocation of {size}"),
    };
    let from = if offset == 0 { String::new() } else { format!("from offset {} ", grouped(offset)) };
    let [length, excess, room] = [length, excess, room].map(|count| counted(count as usize, "byte"));
    Some(
        OUT_OF_BOUNDS
            .finding(format!("{} takes {length} {from}in {holder}", pointer.what))
            .note(allocation.locate(pointer.address))
            .help(format!("that is {excess} too many: use at most {room}, or make room for more")),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::samples::*;

    #[test]
    fn the_last_byte_fits_and_the_next_does_not() {
        assert_eq!(out_of_bounds(&argument(24), 1000, &live()), None);
        assert!(out_of_bounds(&argument(24), u64::MAX, &live()).is_some());
        let pointer = Use { what: "the destination of `cudaMemcpy`".into(), ..argument(24) };
        insta::assert_snapshot!(out_of_bounds(&pointer, 1001, &live()).unwrap());
    }
}
