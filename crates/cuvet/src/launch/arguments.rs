//! Rust values as kernel arguments.

use std::ffi::c_void;

use bytemuck::{NoUninit, Pod};
use cuvet_image::names::Shape;
use cuvet_rules::usage;

use super::shapes::shape;
use crate::memory::type_name;
use crate::{Buffer, Context, View, ViewMut};

/// A value that a kernel can take.
///
/// | Parameter | Argument |
/// |---|---|
/// | `int`, `size_t`, `float`, `bool`, … | `i32`, `usize`, `f32`, `bool`, …; a sign may differ |
/// | `__half`, `__nv_bfloat16` | [`half::f16`], [`half::bf16`] |
/// | `float4`, `int2`, `__half2`, `dim3` | `[f32; 4]`, `[i32; 2]`, `[f16; 2]`, `[u32; 3]` |
/// | `T*`, `const T*` | `&Buffer<T>`, `&mut Buffer<T>`, a [`View`], a [`ViewMut`], a [`DevicePtr<T>`](crate::DevicePtr) |
/// | `uint4*` and other pointers to integer vectors | any of those, whatever its element type |
/// | a null pointer | [`DevicePtr::NULL`](crate::DevicePtr::NULL) |
/// | a struct or an enum | a `#[repr(C)]` type that derives [`Pod`] or [`NoUninit`], or any in [`ByValue`] |
///
/// Slices, vectors and raw pointers are not arguments, since a kernel cannot reach host memory.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a kernel's argument",
    note = "host memory must be copied first: pass a `&Buffer`",
    note = "a `#[repr(C)]` struct must derive `bytemuck::Pod`, or be wrapped in `cuvet::ByValue`"
)]
#[expect(private_bounds)]
pub trait Argument: sealed::Argument {}

/// A tuple of up to 32 [`Argument`]s: `()`, `(&mut out,)`, `(&a, &b, &mut c, n)`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of kernel arguments",
    note = "a single argument needs a comma: `(argument,)`"
)]
#[expect(private_bounds)]
pub trait Arguments: sealed::Arguments {}

/// Passes the bytes of any `Copy` value, such as a `#[repr(C)]` struct with padding. Its size is checked.
#[derive(Clone, Copy, Debug)]
pub struct ByValue<T>(pub T);

/// Other crates can neither implement these traits nor call their methods, not even through a bound.
pub(super) mod sealed {
    use super::*;

    pub(crate) trait Argument {
        /// The bytes that the kernel receives.
        type Bits;
        fn bits(&self) -> Self::Bits;
        fn owner(&self) -> Option<&Context>;
        fn describe() -> usage::Argument;
    }

    pub(crate) trait Arguments {
        /// The first argument that is not of `context`: its index and its own context.
        fn foreign(&self, context: &Context) -> Option<(usize, &Context)>;
        fn describe() -> Vec<usage::Argument>;
        /// Calls `launch` with the `kernelParams` array.
        fn with_pointers<R>(&self, launch: impl FnOnce(*mut *mut c_void) -> R) -> R;
    }
}

fn value<T: 'static>() -> usage::Argument {
    usage::Argument { text: format!("`{}`", type_name::<T>()), size: size_of::<T>(), shape: shape::<T>() }
}

impl<T: NoUninit> Argument for T {}
impl<T: NoUninit> sealed::Argument for T {
    type Bits = T;

    #[inline]
    fn bits(&self) -> T {
        *self
    }

    #[inline]
    fn owner(&self) -> Option<&Context> {
        None
    }

    fn describe() -> usage::Argument {
        value::<T>()
    }
}

impl<T: Copy + 'static> Argument for ByValue<T> {}
impl<T: Copy + 'static> sealed::Argument for ByValue<T> {
    type Bits = T;

    #[inline]
    fn bits(&self) -> T {
        self.0
    }

    #[inline]
    fn owner(&self) -> Option<&Context> {
        None
    }

    fn describe() -> usage::Argument {
        value::<T>()
    }
}

macro_rules! device_memory {
    ($($ty:ty, $noun:literal, |$this:ident| $view:expr;)*) => {$(
        impl<T: Pod> Argument for $ty {}
        impl<T: Pod> sealed::Argument for $ty {
            type Bits = u64;

            #[inline]
            fn bits(&self) -> u64 {
                self.as_ptr().address()
            }

            #[inline]
            fn owner(&self) -> Option<&Context> {
                let $this = self;
                Some($view.context())
            }

            fn describe() -> usage::Argument {
                let text = format!("a `{}<{}>`", $noun, type_name::<T>());
                usage::Argument { text, size: 8, shape: Shape::Pointer(Box::new(shape::<T>())) }
            }
        }
    )*};
}

device_memory! {
    &Buffer<T>, "Buffer", |buffer| buffer;
    &mut Buffer<T>, "Buffer", |buffer| buffer;
    View<'_, T>, "View", |view| view;
    &View<'_, T>, "View", |view| view;
    ViewMut<'_, T>, "ViewMut", |view| view.view();
    &ViewMut<'_, T>, "ViewMut", |view| view.view();
    &mut ViewMut<'_, T>, "ViewMut", |view| view.view();
}

macro_rules! tuples {
    ([$($ty:ident $index:tt)*] $($rest:tt)*) => {
        #[doc(hidden)]
        impl<$($ty: Argument),*> Arguments for ($($ty,)*) {}
        #[allow(unused_variables, clippy::let_unit_value)]
        impl<$($ty: Argument),*> sealed::Arguments for ($($ty,)*) {
            #[inline]
            fn foreign(&self, context: &Context) -> Option<(usize, &Context)> {
                $(if let Some(owner) = self.$index.owner() && owner != context {
                    return Some(($index, owner));
                })*
                None
            }

            fn describe() -> Vec<usage::Argument> {
                vec![$($ty::describe()),*]
            }

            #[inline]
            fn with_pointers<R>(&self, launch: impl FnOnce(*mut *mut c_void) -> R) -> R {
                let bits = ($(self.$index.bits(),)*);
                let pointers: &mut [*mut c_void] = &mut [$((&raw const bits.$index).cast_mut().cast()),*];
                launch(if pointers.is_empty() { std::ptr::null_mut() } else { pointers.as_mut_ptr() })
            }
        }
        tuples!(@grow [$($ty $index)*] $($rest)*);
    };
    (@grow $all:tt) => {};
    (@grow [$($done:tt)*] $ty:ident $index:tt $($rest:tt)*) => { tuples!([$($done)* $ty $index] $($rest)*); };
}

tuples! {
    [] A0 0 A1 1 A2 2 A3 3 A4 4 A5 5 A6 6 A7 7 A8 8 A9 9 A10 10 A11 11 A12 12 A13 13 A14 14 A15 15 A16 16 A17 17
    A18 18 A19 19 A20 20 A21 21 A22 22 A23 23 A24 24 A25 25 A26 26 A27 27 A28 28 A29 29 A30 30 A31 31
}
