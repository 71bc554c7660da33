//! The calling thread's Python frames, read without the interpreter's lock.
//!
//! A thread that is inside a driver call cannot change its own frames, and they keep their code objects alive.
//! The offsets are those of CPython 3.9 to 3.14 with a global lock; any other interpreter gives no frames.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use crate::os;
use crate::report::PythonFrame;
use crate::table::get_or_race;

const MOST_FRAMES: usize = 128;

/// A code object and a place in it.
pub(crate) type Position = (u64, u64);

pub(crate) struct Python {
    minor: u32,
    code_type: u64,
    string_type: u64,
    thread_state: unsafe extern "C" fn() -> u64,
    is_initialized: unsafe extern "C" fn() -> c_int,
    line: unsafe extern "C" fn(code: u64, byte_offset: c_int) -> c_int,
}

/// # Safety
///
/// `object` must be alive and have a field of type `T` at `offset`.
unsafe fn field<T: Copy>(object: u64, offset: u64) -> T {
    // SAFETY: the caller vouches for it.
    unsafe { ((object + offset) as *const T).read() }
}

/// The interpreter that was in this process when it first called the driver.
pub(crate) fn python() -> Option<&'static Python> {
    static PYTHON: OnceLock<Option<Python>> = OnceLock::new();
    get_or_race(&PYTHON, Python::find).as_ref()
}

impl Python {
    #[allow(clippy::missing_transmute_annotations)]
    fn find() -> Option<Self> {
        let symbol = |name: &CStr| {
            // SAFETY: a null library means the whole process.

            Some(unsafe { os::dlsym(std::ptr::null_mut(), name.as_ptr()) }).filter(|it| !it.is_null())
        };
        // SAFETY: these are CPython's public functions and type objects, with their documented signatures.
        unsafe {
            let version: unsafe extern "C" fn() -> *const c_char =
                std::mem::transmute(symbol(c"Py_GetVersion")?);
            let minor =
                os::c_string(version() as u64)?.strip_prefix("3.")?.split('.').next()?.parse().ok()?;
            let code_type = symbol(c"PyCode_Type")? as u64;
            // Free-threaded and tracing builds have a longer object header.
            let usual = field::<u64>(code_type, 8) == symbol(c"PyType_Type")? as u64;
            (usual && (9..=14).contains(&minor)).then_some(Self {
                minor,
                code_type,
                string_type: symbol(c"PyUnicode_Type")? as u64,
                thread_state: std::mem::transmute(symbol(c"PyGILState_GetThisThreadState")?),
                is_initialized: std::mem::transmute(symbol(c"Py_IsInitialized")?),
                line: std::mem::transmute(symbol(c"PyCode_Addr2Line")?),
            })
        }
    }

    /// Innermost first.
    pub(crate) fn positions(&self) -> Vec<Position> {
        let mut positions = Vec::new();
        // SAFETY: see the module's comment. The interpreter is running, so this thread's state is alive.
        unsafe {
            let state = if (self.is_initialized)() == 0 { 0 } else { (self.thread_state)() };
            let mut frame: u64 = match self.minor {
                _ if state == 0 => 0,
                9 | 10 => field(state, 24),
                11 => field(field(state, 56), 8),
                12 => field(field(state, 56), 0),
                _ => field(state, 72),
            };
            while frame != 0 && positions.len() < MOST_FRAMES {
                let (code, previous): (u64, u64) = match self.minor {
                    9 | 10 => (field(frame, 32), field(frame, 24)),
                    11 => (field(frame, 32), field(frame, 48)),
                    _ => (field::<u64>(frame, 0) & !3, field(frame, 8)),
                };
                // The frames that mark a call from C have no code of the program's.
                let from_c = match self.minor {
                    12 | 13 => field::<u8>(frame, 70) == 3,
                    14 => field::<u8>(frame, 74) >= 3,
                    _ => false,
                };
                if !from_c && code != 0 && field::<u64>(code, 8) == self.code_type {
                    // The bytecode follows the code object's fixed part, whose size its type tells.
                    let offset = match self.minor {
                        9 => field::<i32>(frame, 104) as u64,
                        10 => (field::<i32>(frame, 96) * 2) as u64,
                        _ => field::<u64>(frame, 56).wrapping_sub(code + field::<u64>(self.code_type, 32)),
                    };
                    positions.push((code, offset));
                }
                frame = previous;
            }
        }
        positions
    }

    /// Describes a position that [`Self::positions`] has just given.
    pub(crate) fn frame(&self, (code, offset): Position) -> Option<PythonFrame> {
        let file = if self.minor <= 10 { 104 } else { 112 };
        // SAFETY: the code object is alive and its line table never changes.
        unsafe {
            let inside = self.minor <= 10 || offset < field::<u64>(code, 16) * 2;
            let line = (self.line)(code, if inside { offset as c_int } else { -1 });
            let (file, function) = (self.string(field(code, file))?, self.string(field(code, file + 8))?);
            Some(PythonFrame { file, function, line: line.try_into().ok()? })
        }
    }

    /// # Safety
    ///
    /// `object` must be a live Python object.
    unsafe fn string(&self, object: u64) -> Option<String> {
        // SAFETY: its type and its flags are checked before its characters are read.
        unsafe {
            let state = (field::<u64>(object, 8) == self.string_type).then(|| field::<u32>(object, 32))?;
            let (width, compact, ascii) = (u64::from(state >> 2 & 7), state & 32 != 0, state & 64 != 0);
            let [ascii_start, wide_start] = if self.minor <= 11 { [48, 72] } else { [40, 56] };
            let start = object + if ascii { ascii_start } else { wide_start };
            let character = |index| match width {
                1 => field::<u8>(start, index).into(),
                2 => field::<u16>(start, index * 2).into(),
                _ => field::<u32>(start, index * 4),
            };
            let characters = (0..field::<u64>(object, 16)).map(character);
            compact.then(|| characters.map(|it| char::from_u32(it).unwrap_or('\u{fffd}')).collect())
        }
    }
}
