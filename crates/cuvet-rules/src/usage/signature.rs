//! What a kernel takes, and what a caller gives.

use cuvet_image::Param;
use cuvet_image::names::{Name, Shape, Type};

use super::brief;
use crate::phrase::{counted, listed_up_to};

/// A kernel's parameters: their layout from the image, and their types where its name tells them.
#[derive(Clone, Debug)]
pub struct Signature {
    /// The kernel's source name.
    pub name: Name,
    /// Its parameters, in order.
    pub params: Vec<Parameter>,
    /// Whether the parameters' types are known.
    pub typed: bool,
}

/// One parameter of a kernel.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its place in a packed argument buffer.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// The image marks it as a pointer; `false` proves nothing.
    pub pointer: bool,
    /// Its C++ type.
    pub ty: Option<Type>,
    /// Its name, which only the source can tell.
    pub name: Option<String>,
}

/// A value that a caller passes.
#[derive(Clone, Debug)]
pub struct Argument {
    /// What it is, to follow "is": "`f64`", "a float64 array".
    pub text: String,
    /// The bytes that it takes in the launch: 8 for an array.
    pub size: usize,
    /// Its content. An array is a pointer to its elements; what is not known is opaque.
    pub shape: Shape,
}

impl Signature {
    /// Joins a name with the layout from the image. The image is the authority: a type that contradicts it,
    /// as `long` does in an image from another platform, is taken to be unknown.
    pub fn new(name: Name, layout: &[Param]) -> Self {
        let types = name.params().filter(|types| types.len() == layout.len());
        let typed = types.is_some();
        let mut types = types.into_iter().flatten();
        let params = layout.iter().map(|param| {
            let ty = types.next().map(|ty| match size_of_shape(&ty.shape) {
                Some(size) if size != param.size => Type { shape: Shape::Opaque, ..ty },
                _ => ty,
            });
            Parameter { offset: param.offset, size: param.size, pointer: param.pointer, ty, name: None }
        });
        Self { params: params.collect(), name, typed }
    }

    /// Whether the parameter at `index`, from 0, is known to be a pointer.
    pub fn is_pointer(&self, index: usize) -> bool {
        self.params.get(index).is_some_and(|param| match &param.ty {
            Some(ty) => matches!(ty.shape, Shape::Pointer(_)),
            None => param.pointer,
        })
    }

    /// The length of a packed argument buffer.
    pub fn packed_size(&self) -> usize {
        self.params.last().map_or(0, |param| param.offset as usize + param.size as usize)
    }

    /// The kernel as messages show it: `` `scale<float>(float*, int)` ``.
    pub fn kernel(&self) -> String {
        format!("`{}`", brief(self.name.signature()))
    }

    /// ``argument 1 of `scale<float>(float*, int)` ``, for index 0.
    pub fn argument(&self, index: usize) -> String {
        format!("{} of {}", self.position(index), self.kernel())
    }

    /// ``argument 1``, or ``argument 1 (`data`)``.
    pub(super) fn position(&self, index: usize) -> String {
        let name = self.params.get(index).and_then(|param| param.name.as_ref());
        format!("argument {}{}", index + 1, name.map_or(String::new(), |name| format!(" (`{name}`)")))
    }

    /// A note that gives each parameter's size and place.
    pub(super) fn layout(&self) -> Option<String> {
        let params = self.params.iter().map(|param| {
            let size = counted(param.size as usize, "byte");
            match &param.ty {
                Some(ty) => format!("`{}` ({size}) at offset {}", brief(&ty.text), param.offset),
                None => format!("{size} at offset {}", param.offset),
            }
        });
        (!self.params.is_empty()).then(|| format!("it takes {}", listed_up_to(16, params)))
    }
}

fn size_of_shape(shape: &Shape) -> Option<u32> {
    match shape {
        Shape::Scalar(scalar) => Some(scalar.size.into()),
        Shape::Vector(lane, lanes) => Some(u32::from(lane.size) * u32::from(*lanes)),
        Shape::Pointer(_) => Some(8),
        Shape::Void | Shape::Opaque => None,
    }
}
