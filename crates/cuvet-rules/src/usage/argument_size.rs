use cuvet_image::names::Shape;

use super::argument_count::missing;
use super::{Api, Argument, Signature};
use crate::Finding;
use crate::phrase::{counted, grouped};

crate::rule! {
    /// The arguments of a launch do not have the size that the compiled kernel takes.
    ///
    /// An image records the size and place of each parameter, for `extern "C"` kernels too. The driver accepts
    /// an argument buffer that is too short, and the kernel then reads rubbish. One that is too long fails with
    /// error 701, "too many resources requested for launch", though no resource is lacking.
    ///
    /// The usual causes are a `double` for a `float`, a 64-bit integer for an `int`, an array for a scalar, a
    /// missing argument, and a struct that the host lays out differently from the device.
    pub static ARGUMENT_SIZE = Error("argument-size");
}

/// Compares each argument's size with its parameter's.
pub fn argument_size(signature: &Signature, arguments: &[Argument], api: Api) -> Option<Finding> {
    let pairs = signature.params.iter().zip(arguments).enumerate();
    let mut wrong = pairs.filter(|(_, (param, argument))| param.size as usize != argument.size).peekable();
    let &(_, (param, argument)) = wrong.peek()?;
    let mut sentences = wrong.enumerate().map(|(nth, (index, (param, argument)))| {
        format!(
            "{} takes {}, but is {}, which has {}",
            if nth == 0 { signature.argument(index) } else { signature.position(index) },
            counted(param.size as usize, "byte"),
            argument.text,
            grouped(argument.size as u64)
        )
    });
    let help = match (&argument.shape, api) {
        (Shape::Pointer(_), _) if param.size < 8 => {
            "this parameter is too small to be a pointer: pass one value"
        }
        (Shape::Opaque, Api::Rust) => {
            "give the struct `#[repr(C)]` and the same fields, padding and alignment as in the kernel's source"
        }
        _ => "convert the value to the type that the kernel's source declares",
    };
    let finding = ARGUMENT_SIZE.finding(sentences.next()?).notes(sentences.take(8));
    Some(finding.notes(signature.layout()).help(help))
}

/// Compares the length of a packed argument buffer with what the kernel takes.
pub fn packed_size(signature: &Signature, passed: usize) -> Option<Finding> {
    let taken = signature.packed_size();
    if passed == taken {
        return None;
    }
    let message = format!(
        "{} of arguments passed, but {} takes {}",
        counted(passed, "byte"),
        signature.kernel(),
        grouped(taken as u64)
    );
    let finding = ARGUMENT_SIZE.finding(message);
    if passed < taken {
        let whole = signature.params.partition_point(|p| p.offset as usize + p.size as usize <= passed);
        let finding = finding.notes(missing(signature, whole)).notes(signature.layout());
        return Some(
            finding
                .note("the driver accepts a buffer that is too short; the kernel then reads rubbish")
                .help("pass every argument, each with the size and at the offset above"),
        );
    }
    let finding = finding.notes(signature.layout()).note(
        "the driver calls this \"too many resources requested for launch\" (701), but no resource is lacking",
    );
    let finding = finding.help(
        "look for a `double` in place of a `float`, a 64-bit integer or an array in place of an `int`, or an \
         argument too many",
    );
    let widest = signature.params.iter().map(|param| param.size as usize).max().unwrap_or(1).clamp(1, 8);
    Some(match passed == taken.next_multiple_of(widest) {
        true => finding
            .help(format!("if the size is that of a struct, leave out its final padding: pass {taken}")),
        false => finding,
    })
}
