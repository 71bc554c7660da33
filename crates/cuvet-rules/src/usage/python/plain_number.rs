//! PyCUDA refuses Python's own numbers, without saying what it wants instead.

use super::value::{declaration, numpy_type};
use super::{Passed, Value};
use crate::Finding;
use crate::usage::{ARGUMENT_TYPE, Api, Signature};

pub(super) fn plain_number(signature: &Signature, index: usize, value: &Value, api: Api) -> Option<Finding> {
    (api == Api::PyCuda && value.kind == Passed::Plain).then(|| {
        let message = format!("{}, but is a Python `{}`", declaration(signature, index), value.python_type());
        let finding = ARGUMENT_TYPE.finding(message).note("PyCUDA takes only numbers that have a width");
        finding.help(match numpy_type(&signature.params[index]) {
            _ if signature.is_pointer(index) => {
                "pass an array in device memory, or an address as `numpy.uintp`".into()
            }
            Some(ty) => format!("pass `{ty}(value)`"),
            None => "pass a NumPy value of the type that the kernel's source declares".into(),
        })
    })
}
