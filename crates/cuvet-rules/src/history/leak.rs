use super::Allocation;
use crate::Finding;
use crate::phrase::{bytes, counted};

crate::rule! {
    /// Memory was never freed.
    ///
    /// `cuvet run --leaks` lists what was still allocated when its context or its process ended, grouped by the place of
    /// allocation. The driver takes it all back then, so a leak matters only where it grows. What a framework or an
    /// NVIDIA library keeps for itself is a note.
    ///
    /// Free each allocation when its last use has been queued.
    pub static LEAK = Warning("leak");
}

/// `count` allocations like `one`, from one place, of `total` bytes.
pub fn leak(one: &Allocation, count: u64, total: u64) -> Finding {
    let (size, kind) = (bytes(total), one.kind.noun());
    LEAK.finding(format!("{size} of {kind} in {} never freed", counted(count as usize, "allocation")))
        .help("free it after its last use")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::samples::*;

    #[test]
    fn the_total_is_given() {
        insta::assert_snapshot!(leak(&live(), 3, 3072));
    }
}
