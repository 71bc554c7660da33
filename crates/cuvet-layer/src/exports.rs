//! One wrapper for each entry point. Whatever is not here, the loader finds in the real driver.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::any::TypeId;

use cuvet_sys::*;

use crate::calls::{intercept, pass};

/// An argument as a number; of a large struct, nothing.
#[inline(always)]
fn word<T: Copy>(value: T) -> u64 {
    // SAFETY: each arm reads exactly the value's size, and no argument type has padding.
    unsafe {
        match size_of::<T>() {
            1 => std::mem::transmute_copy::<T, u8>(&value).into(),
            2 => std::mem::transmute_copy::<T, u16>(&value).into(),
            4 => std::mem::transmute_copy::<T, u32>(&value).into(),
            8 => std::mem::transmute_copy::<T, u64>(&value),
            _ => 0,
        }
    }
}

/// Whether a handle of this type is looked up before a call, in case it is destroyed.
#[inline(always)]
fn is_watched<T: 'static>() -> bool {
    let id = TypeId::of::<T>();
    id == TypeId::of::<CUstream>() || id == TypeId::of::<CUevent>() || id == TypeId::of::<CUgraphExec>()
}

macro_rules! wrapper {
    ([$($name:ident)?] $parameters:tt) => { $(wrapper!($name $parameters);)? };
    ($name:ident($($arg:ident: $ty:ty),*)) => {
        #[cfg_attr(carried, unsafe(no_mangle))]
        unsafe extern "C" fn $name($($arg: $ty),*) -> CUresult {
            let real = move |real| {
                // SAFETY: `real` is the driver's function of this name, and the arguments are the caller's own.
                unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($ty),*) -> CUresult>(real)($($arg),*) }
            };
            let watched = [$(if is_watched::<$ty>() { word($arg) } else { 0 }),*];
            match pass(Entry::$name, &watched, real) {
                Some(status @ (CUresult::SUCCESS | CUresult::NOT_READY)) => status,
                status => intercept(Entry::$name, &[$(word($arg)),*], &{ real }, status),
            }
        }
    };
}

macro_rules! types {
    (($($arg:ident: $ty:ty),*)) => { &[$(stringify!($ty)),*] };
}

macro_rules! wrappers {
    ($($name:ident $parameters:tt since $since:literal $(per_thread $twin:ident)?;)*) => {
        $(wrapper!($name $parameters); wrapper!([$($twin)?] $parameters);)*

        pub fn wrapper_address(entry: Entry) -> usize {
            match entry {$(
                Entry::$name => $name as *const () as usize,
                $(Entry::$twin => $twin as *const () as usize,)?
            )*}
        }

        /// The types of the parameters, as the list of entry points writes them.
        pub(crate) fn parameter_types(entry: Entry) -> &'static [&'static str] {
            match entry { $(Entry::$name $(| Entry::$twin)? => types!($parameters),)* }
        }
    };
}
entry_points!(wrappers);
