//! Modules that other code has loaded.

use std::ffi::{CStr, c_void};
use std::path::Path;
use std::ptr;
use std::sync::Arc;

use cuvet_image::Symbols;
use cuvet_rules::usage;
use cuvet_sys::{CUfunction, CUmodule, CallError};

use super::{Module, Origin, Part, Shared, load, lookup};
use crate::context::Entered;
use crate::{Context, Error, Result};

impl Module {
    /// The module of a kernel that the running program already holds, with [that program's own
    /// globals](Origin::Live).
    ///
    /// `function` is a `CUfunction`. For a kernel that nvcc compiled into the program, C++ code gets it from
    /// `cudaGetFuncBySymbol(&function, (const void*)kernel)`.
    ///
    /// The driver lists kernels only from CUDA 12.4, and globals never. What it does not list is found by its
    /// symbol, and a global also by its whole name (`physics::gravity`). [`with_names_from`](Self::with_names_from)
    /// lifts both limits.
    ///
    /// # Safety
    ///
    /// `function` must be a kernel of `context`, whose module is not unloaded while this value, its kernels or
    /// its globals live.
    pub unsafe fn live(context: &Context, function: *mut c_void) -> Result<Self> {
        let entered = context.enter()?;
        let mut handle = CUmodule::NULL;
        // SAFETY: the caller vouches for the function.
        entered.check(unsafe {
            entered.calls.cuFuncGetModule(&mut handle, CUfunction(function.expose_provenance()))
        })?;
        Self::borrowed(context, Part::live(handle, enumerate(&entered, handle), false))
    }

    /// Borrows a `CUmodule` of other code, as [`live`](Self::live) does.
    ///
    /// # Safety
    ///
    /// `raw` must be a module of `context` that is not unloaded while this value, its kernels or its globals live.
    pub unsafe fn from_raw(context: &Context, raw: *mut c_void) -> Result<Self> {
        let handle = CUmodule(raw.expose_provenance());
        Self::borrowed(context, Part::live(handle, enumerate(&context.enter()?, handle), false))
    }

    /// Gives a live module every name and parameter layout, from the file that its code came from, such as
    /// [`std::env::current_exe`]. Nothing is loaded. A module that cuvet loaded has them already.
    ///
    /// # Errors
    ///
    /// `symbol-not-found` if no code in the file has this module's kernels and globals.
    pub fn with_names_from(self, path: impl AsRef<Path>) -> Result<Self> {
        let (Origin::Live, Some(handle)) = (self.origin(), self.0.parts[0].loaded()) else { return Ok(self) };
        let (bytes, file) = load::read(path.as_ref())?;
        let entered = self.context().enter()?;
        let is_this_module = |symbols: &Symbols| {
            symbols.kernels.iter().all(|kernel| lookup::function(&entered, handle, &kernel.symbol).is_ok())
                && symbols
                    .globals
                    .iter()
                    .all(|global| lookup::variable(&entered, handle, &global.symbol).is_ok())
        };
        let parts = load::parts(&bytes, &self.0.target).map_err(|error| error.in_file(&file))?;
        let fitting =
            parts.into_iter().filter(|part| part.described).map(|part| part.symbols).filter(is_this_module);
        // A source file that only instantiates a template of this one fits too, but has fewer names.
        let symbols = fitting.max_by_key(|symbols| symbols.kernels.len() + symbols.globals.len());
        let symbols = symbols.ok_or_else(|| {
            let finding = usage::SYMBOL_NOT_FOUND.finding(format!("the live module's code is not in {file}"));
            Error::new(finding.help("give the program or shared library that its kernels were compiled into"))
        })?;
        Self::borrowed(self.context(), Part::live(handle, symbols, true))
    }

    fn borrowed(context: &Context, part: Part) -> Result<Self> {
        let (context, target) = (context.clone(), load::target(context)?);
        Ok(Self(Arc::new(Shared {
            context,
            origin: Origin::Live,
            target,
            parts: vec![part],
            declared: Vec::new(),
            viewed: false.into(),
        })))
    }
}

/// The kernels' names, if the driver tells them.
pub(super) fn enumerate(entered: &Entered<'_>, module: CUmodule) -> Symbols {
    let names = || -> Result<Vec<cuvet_image::Kernel>, CallError> {
        let mut count = 0;
        // SAFETY: the module is loaded, and the pointer is to a local.
        unsafe { entered.calls.cuModuleGetFunctionCount(&mut count, module) }?;
        let mut functions = vec![CUfunction::NULL; count as usize];
        // SAFETY: the array has room for `count` handles.
        unsafe { entered.calls.cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, module) }?;
        let kernel = |function| {
            let mut name = ptr::null();
            // SAFETY: on success the name is a string that lives as long as the module.
            let name =
                unsafe { entered.calls.cuFuncGetName(&mut name, function).map(|()| CStr::from_ptr(name)) }?;
            Ok(cuvet_image::Kernel { symbol: name.to_string_lossy().into_owned(), ..Default::default() })
        };
        functions.into_iter().map(kernel).collect()
    };
    Symbols { kernels: names().unwrap_or_default(), ..Symbols::default() }
}
