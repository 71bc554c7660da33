use crate::Finding;

crate::rule! {
    /// A copy's pointers are not on the sides that its direction says.
    ///
    /// The destination comes first and the source second, as in `memcpy`. The driver says only "invalid argument".
    ///
    /// Swap the pointers or correct the direction. `cudaMemcpyDefault` and `cuMemcpy` take the direction from the pointers.
    pub static COPY_DIRECTION = Error("copy-direction");
}

/// Whether each pointer of a copy is to device memory; `None` where either would do, or it is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sides {
    /// The first pointer.
    pub destination: Option<bool>,
    /// The second.
    pub source: Option<bool>,
}

/// Compares what `call` expects with what it was given.
pub fn copy_direction(call: &str, expected: Sides, actual: Sides) -> Option<Finding> {
    let side = |device| if device { "device memory" } else { "host memory" };
    let wrong =
        |expected: Option<bool>, actual: Option<bool>| actual.filter(|&actual| expected == Some(!actual));
    let one = |role: &str, device: bool| {
        COPY_DIRECTION
            .finding(format!(
                "the {role} of `{call}` is {}, but its direction needs {}",
                side(device),
                side(!device)
            ))
            .help("correct the pointer or the direction")
    };
    match (wrong(expected.destination, actual.destination), wrong(expected.source, actual.source)) {
        (Some(to), Some(from)) if to != from => Some(
            COPY_DIRECTION
                .finding(format!(
                    "the destination of `{call}` is {} and the source is {}: they are swapped",
                    side(to),
                    side(from)
                ))
                .note(format!("the call copies from {} to {}", side(to), side(from)))
                .help("put the destination first and the source second, or reverse the direction"),
        ),
        (Some(device), _) => Some(one("destination", device)),
        (None, source) => source.map(|device| one("source", device)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn swapped_pointers_are_told_from_one_wrong_one() {
        let sides = |destination, source| Sides { destination: Some(destination), source: Some(source) };
        let judge = |actual| copy_direction("cudaMemcpy", sides(true, false), actual);
        assert_eq!(judge(sides(true, false)), None);
        insta::assert_snapshot!(format!(
            "{}\n{}",
            judge(sides(false, true)).unwrap(),
            judge(sides(false, false)).unwrap()
        ));
    }
}
