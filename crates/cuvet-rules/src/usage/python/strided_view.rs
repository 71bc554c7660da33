use super::{Passed, Value, View};
use crate::usage::{Api, Signature};
use crate::{Finding, Severity};

crate::rule! {
    /// A view such as `array[::2]` or `matrix.T` is passed to a kernel that is not told its strides.
    ///
    /// A kernel receives only the address of a view's first element. It then reads and writes the memory that
    /// follows, which is not the view's elements in order, and no error is reported.
    ///
    /// A call passes if one of its integers is the view's stride, in elements or bytes. It gives a warning if the
    /// kernel could know the stride in another way: the view has several axes, whose leading dimension is often
    /// compiled in; another argument is a struct or an array of integers; or the view may be a column or the
    /// diagonal of a square matrix whose side is passed.
    ///
    /// Pass a contiguous copy, and copy the result back; or pass the strides, and index with them.
    pub static STRIDED_VIEW = Error("strided-view");
}

pub(super) fn strided_view(
    signature: &Signature,
    values: &[Value],
    index: usize,
    api: Api,
) -> Option<Finding> {
    let view = values[index].view.as_ref()?;
    let steps: Vec<i64> =
        view.shape.iter().zip(&view.strides).filter(|(side, _)| **side > 1).map(|(_, &step)| step).collect();
    let transposed = is_transposed(view);
    if steps.is_empty() || !transposed && steps.iter().any(|&step| is_passed(step, view, values)) {
        return None;
    }
    let others = || values.iter().enumerate().filter(|(other, _)| *other != index).map(|(_, value)| value);
    let may_hold_strides = |value: &Value| match value.kind {
        Passed::Array | Passed::Allocation => value.view.is_none() && value.has_integers(),
        kind => matches!(kind, Passed::Host | Passed::Record | Passed::Unknown),
    };
    // The side of a square matrix is also the stride of its columns, and one more that of its diagonal.
    let may_give_stride = |value: &Value| {
        let stride = i128::from(steps[0]) / i128::from(view.item_size.max(1));
        value.integer.is_some_and(|side| side == stride || side == stride - 1)
    };
    let proven = steps.len() == 1
        && steps[0] != 0
        && !others().any(|value| may_hold_strides(value) || may_give_stride(value));
    let tuple =
        |items: Vec<String>| format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" });
    let what = if transposed { "a transposed" } else { "a non-contiguous" };
    let finding = STRIDED_VIEW
        .finding(format!(
            "{} is {what} view, but the kernel gets only its address",
            signature.argument(index)
        ))
        .with_severity(if proven { Severity::Error } else { Severity::Warning })
        .note(format!(
            "its shape is {} and its strides are {} bytes, with {} bytes an element",
            tuple(view.shape.iter().map(u64::to_string).collect()),
            tuple(view.strides.iter().map(i64::to_string).collect()),
            view.item_size
        ));
    let copy = if api == Api::CuPy { "`cupy.ascontiguousarray(view)`" } else { "a contiguous copy" };
    Some(finding.help(format!("pass {copy}, or pass the strides and index with them")))
}

/// Dense in Fortran order. Its strides are its own sides, so finding one among the arguments proves nothing.
fn is_transposed(view: &View) -> bool {
    let mut next = i128::from(view.item_size);
    view.shape.iter().zip(&view.strides).all(|(&side, &step)| {
        let dense = side == 1 || i128::from(step) == next;
        next = next.saturating_mul(side.into());
        dense
    })
}

/// Whether a stride other than one element is among the integers, beyond those that give the view's sides.
fn is_passed(step: i64, view: &View, values: &[Value]) -> bool {
    let (step, item) = (i128::from(step), i128::from(view.item_size.max(1)));
    let is_spare = |number: i128| {
        let given = values.iter().filter(|value| value.integer == Some(number)).count();
        given > view.shape.iter().filter(|&&side| i128::from(side) == number).count()
    };
    step != item && (is_spare(step) || is_spare(step / item))
}
