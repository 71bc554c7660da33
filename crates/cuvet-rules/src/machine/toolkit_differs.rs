use super::Machine;
use crate::Finding;

crate::rule! {
    /// The system's toolkit is another CUDA release than the Python environment's, which is fine.
    ///
    /// Wheels and conda packages bring their own runtime and libraries, and need only the driver from the system.
    /// So the versions that `nvcc --version`, nvidia-smi and `torch.version.cuda` show need not agree, and
    /// installing another toolkit changes nothing for them. The toolkit matters only when you compile an
    /// extension, which needs the same major version as the framework.
    pub(super) static TOOLKIT_DIFFERS = Note("toolkit-differs");
}

pub(super) fn check(machine: &Machine) -> Option<Finding> {
    let version = |system: bool| {
        let mut toolkits = machine.toolkits.iter().filter(|toolkit| (toolkit.kind == "toolkit") == system);
        toolkits.find_map(|toolkit| toolkit.version)
    };
    let (system, python) = (version(true)?, version(false)?);
    (system != python).then(|| {
        TOOLKIT_DIFFERS
            .finding(format!(
                "the toolkit is CUDA {system} and Python's packages use CUDA {python}; that is fine"
            ))
            .note("the packages bring their own runtime, and need only the driver")
            .notes((system.major != python.major).then(|| {
                format!("only to compile an extension for them would you need nvcc {}", python.major)
            }))
    })
}
