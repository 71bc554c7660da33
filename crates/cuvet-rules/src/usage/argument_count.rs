use super::{Signature, brief};
use crate::Finding;
use crate::phrase::{counted, listed_up_to};

crate::rule! {
    /// A kernel is launched with too few or too many arguments.
    ///
    /// The driver does not count arguments. With too few, the kernel reads whatever follows them and computes
    /// wrong numbers with no error. With too many in a packed buffer, the launch fails with error 701, "too many
    /// resources requested for launch".
    ///
    /// Pass one argument for each parameter. C++ default arguments are not part of a compiled kernel, so they
    /// must be passed too.
    pub static ARGUMENT_COUNT = Error("argument-count");
}

/// Compares the number of arguments with the number of parameters.
pub fn argument_count(signature: &Signature, given: usize) -> Option<Finding> {
    let taken = signature.params.len();
    (given != taken).then(|| {
        let message =
            format!("{} given, but {} takes {taken}", counted(given, "argument"), signature.kernel());
        let finding = ARGUMENT_COUNT.finding(message).notes(missing(signature, given));
        let finding = finding.notes(signature.layout().filter(|_| !signature.typed));
        finding.help("pass one argument for each parameter, in the kernel's order")
    })
}

/// A note that names the parameters from `given` on.
pub(super) fn missing(signature: &Signature, given: usize) -> Option<String> {
    let rest = signature.params.get(given..).filter(|rest| !rest.is_empty())?;
    let names = rest.iter().zip(given..).map(|(param, index)| match &param.ty {
        Some(ty) => format!("{} of type `{}`", signature.position(index), brief(&ty.text)),
        None => signature.position(index),
    });
    Some(format!("{} {} missing", listed_up_to(8, names), if rest.len() == 1 { "is" } else { "are" }))
}
