//! What Rust types are in C++ terms. Asked once for each kernel and tuple type, so it need not be fast.

use std::any::TypeId;
use std::ffi::c_void;

use cuvet_image::names::{Kind, Scalar, Shape};

use crate::DevicePtr;

/// The shape of `T`. Going by `TypeId` lets any other type be an opaque struct, with no trait to implement.
pub(super) fn shape<T: 'static>() -> Shape {
    let id = TypeId::of::<T>();
    macro_rules! numbers {
        ($($kind:ident: $($ty:ty),*;)*) => { [$($(family::<$ty>(id, Kind::$kind),)*)*] };
    }
    let found = numbers! {
        Bool: bool;
        Signed: i8, i16, i32, i64, i128, isize;
        Unsigned: u8, u16, u32, u64, u128, usize;
        Float: half::f16, f32, f64;
        BrainFloat: half::bf16;
    };
    found
        .into_iter()
        .flatten()
        .next()
        .or_else(|| with_pointers::<c_void>(id, Shape::Void))
        .unwrap_or(Shape::Opaque)
}

/// The shape of `id`, if that is made of the number `N`.
fn family<N: 'static>(id: TypeId, kind: Kind) -> Option<Shape> {
    let number = Scalar::new(kind, size_of::<N>() as u8);
    with_pointers::<N>(id, Shape::Scalar(number))
        .or_else(|| with_pointers::<[N; 1]>(id, Shape::Vector(number, 1)))
        .or_else(|| with_pointers::<[N; 2]>(id, Shape::Vector(number, 2)))
        .or_else(|| with_pointers::<[N; 3]>(id, Shape::Vector(number, 3)))
        .or_else(|| with_pointers::<[N; 4]>(id, Shape::Vector(number, 4)))
}

fn with_pointers<T: 'static>(id: TypeId, shape: Shape) -> Option<Shape> {
    let ids = [TypeId::of::<T>(), TypeId::of::<DevicePtr<T>>(), TypeId::of::<DevicePtr<DevicePtr<T>>>()];
    let depth = ids.iter().position(|known| *known == id)?;
    Some((0..depth).fold(shape, |pointee, _| Shape::Pointer(Box::new(pointee))))
}
