use super::value::declaration;
use super::{Passed, Value};
use crate::Finding;
use crate::usage::{Api, Signature};

crate::rule! {
    /// A NumPy array is passed for a kernel's pointer parameter.
    ///
    /// A NumPy array lives in host memory. PyCUDA passes its bytes in place of the pointer, so the kernel takes the
    /// first elements for an address, or the launch fails with "too many resources requested for launch". CuPy
    /// does the same with an array of one element, and refuses longer ones.
    ///
    /// Copy the array to the device: `cupy.asarray(array)`, or in PyCUDA `gpuarray.to_gpu(array)` or one of
    /// `In(array)`, `Out(array)` and `InOut(array)`.
    pub static HOST_ARRAY = Error("host-array");
}

pub(super) fn host_array(signature: &Signature, index: usize, value: &Value, api: Api) -> Option<Finding> {
    let holds_an_address =
        value.size == 8 && matches!(value.dtype.as_deref(), Some("int64" | "uint64" | "void64"));
    (value.kind == Passed::Host && signature.is_pointer(index) && !holds_an_address).then(|| {
        HOST_ARRAY
            .finding(format!("{}, but is {} in host memory", declaration(signature, index), value.text()))
            .help(match api {
                Api::CuPy => "copy it to the device with `cupy.asarray(array)`",
                _ => "wrap it in `pycuda.driver.In`, `Out` or `InOut`, or copy it with `gpuarray.to_gpu(array)`",
            })
    })
}
