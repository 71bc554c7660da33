//! The extension module `cuvet._native`: the rules, and the command.

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::io::Write;

    use cuvet_rules::Rule;
    use pyo3::exceptions::PyValueError;
    use pyo3::prelude::*;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Answers a question of the hooks.
    #[pyfunction]
    fn ask(py: Python<'_>, question: &str, image: &[u8]) -> String {
        // Python would raise a panic as a `BaseException`, past the hooks' guard and into the user's program.
        py.detach(|| std::panic::catch_unwind(|| cuvet_hooks::answer(question.as_bytes(), image).reply))
            .unwrap_or_else(|_| r#"{"trouble": "an internal error"}"#.into())
    }

    /// The rule's name as findings spell it.
    #[pyfunction]
    fn rule_name(name: &str) -> PyResult<&'static str> {
        let rule = Rule::named(name)
            .ok_or_else(|| PyValueError::new_err(format!("cuvet has no rule named {name:?}")));
        Ok(rule?.name)
    }

    /// Runs the command, and returns its exit status. `relaunch` is the command line that starts it again.
    #[pyfunction]
    fn run(py: Python<'_>, arguments: Vec<OsString>, relaunch: Vec<OsString>) -> u8 {
        let status = py.detach(|| cuvet_cli::run_in_python(arguments, relaunch));
        // Python exits without flushing Rust's buffer. A closed pipe is a clean end.
        let _ = std::io::stdout().flush();
        status
    }
}
