//! What Python tells about an argument.

use cuvet_image::names::{Kind, Scalar, Shape};
use serde::Deserialize;

use crate::phrase::counted;
use crate::usage::{Argument, Parameter};

/// One argument of a call.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Value {
    /// What sort of object it is.
    pub kind: Passed,
    /// NumPy's name of its type, or of its elements' type.
    pub dtype: Option<String>,
    /// The bytes that it takes in the launch.
    pub size: usize,
    /// An integer's value.
    pub integer: Option<i128>,
    /// The layout of an array whose elements do not lie in order.
    pub view: Option<View>,
}

/// The sorts of object that a kernel can be given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Passed {
    /// A NumPy scalar.
    Number,
    /// A Python `int`, `float` or `complex`.
    Plain,
    /// A number that PyCUDA converts to the type given to `prepare`.
    Prepared,
    /// An array in device memory.
    Array,
    /// Untyped device memory; its dtype is that of the array last copied into it.
    Allocation,
    /// A NumPy array in host memory, whose bytes are passed by value.
    Host,
    /// A struct.
    Record,
    /// Anything else, which is taken to be right.
    #[default]
    Unknown,
}

/// The layout of an array.
#[derive(Clone, Debug, Deserialize)]
pub struct View {
    /// The elements along each axis.
    pub shape: Vec<u64>,
    /// The bytes from one element to the next along each axis.
    pub strides: Vec<i64>,
    /// The bytes of one element.
    pub item_size: u32,
}

impl Value {
    /// The shape of its dtype.
    pub(super) fn element(&self) -> Shape {
        let dtype = self.dtype.as_deref().unwrap_or_default();
        let (family, bits) = dtype.split_at(dtype.find(|c: char| c.is_ascii_digit()).unwrap_or(dtype.len()));
        let scalar = |kind, bits: u8| Scalar::new(kind, bits / 8);
        match (family, bits.parse::<u8>()) {
            ("bool", _) => Shape::Scalar(scalar(Kind::Bool, 8)),
            ("int", Ok(bits @ 8..)) => Shape::Scalar(scalar(Kind::Signed, bits)),
            ("uint", Ok(bits @ 8..)) => Shape::Scalar(scalar(Kind::Unsigned, bits)),
            ("float", Ok(bits)) => Shape::Scalar(scalar(Kind::Float, bits)),
            ("bfloat", Ok(bits)) => Shape::Scalar(scalar(Kind::BrainFloat, bits)),
            ("complex", Ok(bits)) => Shape::Vector(scalar(Kind::Float, bits / 2), 2),
            _ => Shape::Opaque,
        }
    }

    pub(super) fn has_integers(&self) -> bool {
        is_integer(&self.element())
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self.kind, Passed::Number | Passed::Plain | Passed::Prepared)
    }

    /// An allocation may since have been put to another use, and an array of bytes often stands for raw memory.
    /// One 16-bit type stands for another where Python or the kernel lacks it, as NumPy lacks bfloat16.
    pub(super) fn dtype_is_a_hint(&self, param: &Parameter) -> bool {
        let is_16_bits =
            |shape: &Shape| matches!(shape, Shape::Scalar(it) | Shape::Vector(it, _) if it.size == 2);
        let takes_16_bits =
            param.ty.as_ref().is_some_and(|ty| matches!(&ty.shape, Shape::Pointer(to) if is_16_bits(to)));
        let stands_in = matches!(self.dtype.as_deref(), Some("uint8" | "int8"))
            || takes_16_bits && is_16_bits(&self.element());
        self.kind == Passed::Allocation || self.kind == Passed::Array && stands_in
    }

    /// Whether it is an array such as RGBA pixels held as `uint32`, given for a `uchar4*`.
    pub(super) fn packs_a_vector_in_a_word(&self, param: &Parameter) -> bool {
        let Some(Shape::Pointer(pointee)) = param.ty.as_ref().map(|ty| &ty.shape) else { return false };
        matches!(self.kind, Passed::Array | Passed::Allocation)
            && matches!((&**pointee, self.element()), (Shape::Vector(lane, lanes), Shape::Scalar(word))
                if lane.size < 4 && word.kind == Kind::Unsigned && lane.size * lanes == word.size)
    }

    /// What it is, to follow "is".
    pub(super) fn text(&self) -> String {
        let dtype = self.dtype.as_deref().unwrap_or_default();
        let article = if dtype.starts_with('i') { "an" } else { "a" };
        match self.kind {
            Passed::Number => format!("{article} {dtype}"),
            Passed::Plain => format!("a Python `{}`, passed as {dtype}", self.python_type()),
            Passed::Prepared => format!("prepared as {dtype}"),
            Passed::Array => format!("{article} {dtype} array"),
            Passed::Allocation if self.dtype.is_none() => "an allocation".into(),
            Passed::Allocation => format!("an allocation into which {dtype} was last copied"),
            Passed::Host if dtype.starts_with("void") => "a structured NumPy array".into(),
            Passed::Host => format!("{article} {dtype} NumPy array"),
            Passed::Record => format!("a struct of {}", counted(self.size, "byte")),
            Passed::Unknown => "an object".into(),
        }
    }

    /// `int` for `int64`.
    pub(super) fn python_type(&self) -> &str {
        self.dtype.as_deref().unwrap_or_default().trim_end_matches(|c: char| c.is_ascii_digit())
    }

    /// The value as the rules for every launch see it, when it is given for `param`.
    pub(super) fn argument(&self, param: &Parameter) -> Argument {
        let (size, shape) = match self.kind {
            Passed::Number | Passed::Plain | Passed::Prepared => (self.size, self.element()),
            Passed::Array | Passed::Allocation => (self.size, Shape::Pointer(Box::new(self.element()))),
            Passed::Host | Passed::Record => (self.size, Shape::Opaque),
            Passed::Unknown => (param.size as usize, Shape::Opaque),
        };
        Argument { text: self.text(), size, shape }
    }
}

pub(super) fn is_integer(shape: &Shape) -> bool {
    matches!(shape, Shape::Scalar(Scalar { kind: Kind::Signed | Kind::Unsigned | Kind::Bool, .. }))
}

/// The NumPy type that a number for this parameter should have.
pub(super) fn numpy_type(param: &Parameter) -> Option<String> {
    let bits = param.size * 8;
    Some(match param.ty.as_ref()?.shape {
        Shape::Scalar(Scalar { kind: Kind::Signed, .. }) => format!("numpy.int{bits}"),
        // PyCUDA does not take `numpy.bool_`.
        Shape::Scalar(Scalar { kind: Kind::Unsigned | Kind::Bool, .. }) | Shape::Pointer(_) => {
            format!("numpy.uint{bits}")
        }
        Shape::Scalar(Scalar { kind: Kind::Float, .. }) => format!("numpy.float{bits}"),
        Shape::Vector(Scalar { kind: Kind::Float, size: 4.. }, 2) => format!("numpy.complex{bits}"),
        _ => return None,
    })
}

/// ``argument 2 (`n`) of `fill(float*, int)` is `int` ``, with the size where the type is unknown.
pub(super) fn declaration(signature: &crate::usage::Signature, index: usize) -> String {
    let param = &signature.params[index];
    match &param.ty {
        Some(ty) => format!("{} must be `{}`", signature.argument(index), crate::usage::brief(&ty.text)),
        None => format!("{} takes {}", signature.argument(index), counted(param.size as usize, "byte")),
    }
}
