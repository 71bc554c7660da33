//! Conversions that the rules for every launch do not know, since only NumPy or PyCUDA needs them.

use cuvet_image::names::{Kind, Scalar, Shape};

use super::{Passed, Value};
use crate::Finding;
use crate::usage::{ARGUMENT_TYPE, Api, Parameter, Signature};

/// Gives a wrong type the conversion that keeps the value and that the library takes.
pub(super) fn advise(finding: &mut Finding, signature: &Signature, values: &[Value], api: Api) {
    let is_named = |index: &usize| finding.message.starts_with(&signature.argument(*index));
    let Some(index) = (0..values.len()).find(is_named) else { return };
    let converts = finding.help.as_ref().is_some_and(|help| help.contains("numpy."));
    if finding.rule == ARGUMENT_TYPE.name
        && converts
        && let Some(help) = conversion(&signature.params[index], &values[index], api)
    {
        finding.help = Some(help);
    }
}

fn conversion(param: &Parameter, value: &Value, api: Api) -> Option<String> {
    let ty = param.ty.as_ref()?;
    // Converted to a real type, a complex number would lose its imaginary part.
    let is_complex = ty.text.contains("omplex") || matches!(value.element(), Shape::Vector(..));
    let complex = |part: &Scalar| {
        (is_complex && part.kind == Kind::Float && part.size >= 4)
            .then(|| format!("numpy.complex{}", u32::from(part.size) * 16))
    };
    match &ty.shape {
        Shape::Pointer(pointee) if matches!(value.kind, Passed::Array | Passed::Allocation) => {
            let (Shape::Scalar(part) | Shape::Vector(part, _)) = &**pointee else { return None };
            Some(format!(
                "convert the array with `.astype({})`, or change the kernel's parameter",
                complex(part)?
            ))
        }
        Shape::Vector(part, 2) if value.is_number() => Some(format!("pass `{}(value)`", complex(part)?)),
        // PyCUDA does not take `numpy.bool_`.
        Shape::Scalar(Scalar { kind: Kind::Bool, .. }) if api == Api::PyCuda && value.is_number() => {
            Some("pass `numpy.uint8(value)`".into())
        }
        _ => None,
    }
}
