use super::{CopyKind, Machine};
use crate::{Finding, Location};

crate::rule! {
    /// The loader finds no CUDA driver library.
    ///
    /// `libcuda.so.1` (`nvcuda.dll` on Windows) comes with NVIDIA's display driver. No toolkit, wheel or conda
    /// package replaces it. Without it the runtime reports error 35, "CUDA driver version is insufficient",
    /// although there is no driver version at all.
    ///
    /// Install the driver on the host. A container gets the host's libraries when it is started with
    /// `--gpus all`; WSL gets them from the Windows driver.
    pub static NO_DRIVER = Error("no-driver");
}

pub(super) const START_WITH_GPUS: &str =
    "start the container through the NVIDIA Container Toolkit: `docker run --gpus all ...`";

/// The finding for a driver library that could not be opened; `cause` is what the loader said.
pub fn no_driver(cause: &str) -> Finding {
    NO_DRIVER
        .finding("the CUDA driver library cannot be loaded")
        .note(cause)
        .note("it comes with NVIDIA's display driver, not with a toolkit or a wheel")
        .help("install the driver; in a container, start it with `--gpus all`")
        .help("`cuvet doctor` says what this machine lacks")
}

pub(super) fn check(machine: &Machine) -> Option<Finding> {
    let (system, libcuda) = (&machine.system, &machine.libcuda);
    let cause = machine.driver.load_error.as_ref()?;
    let name = &libcuda.name;
    if let Some(copy) = &libcuda.loaded {
        let finding = match copy.kind {
            CopyKind::Broken => {
                NO_DRIVER.finding(format!("the first {name} on the search path is no library"))
            }
            _ => NO_DRIVER.finding(format!("the driver library {name} is found but does not load")),
        };
        let fix = if !libcuda.shadowed.is_empty() {
            copy.removal()
        } else if system.container {
            format!("remove the file from the image, and {START_WITH_GPUS}")
        } else {
            "install the driver again".into()
        };
        return Some(finding.at(Location::file(&copy.path)).note(cause).help(fix));
    }

    let finding = |message: String| {
        NO_DRIVER
            .finding(message)
            .note("the runtime reports this as error 35, \"driver version is insufficient\"")
    };
    if let Some(copy) = libcuda.shadowed.iter().find(|c| matches!(c.kind, CopyKind::Ordinary | CopyKind::Wsl))
    {
        return Some(
            finding(format!("the driver library {name} is installed where the loader does not look"))
                .at(Location::file(&copy.path))
                .help(format!("add {} to LD_LIBRARY_PATH, or to ld.so.conf and run ldconfig", copy.folder())),
        );
    }
    let missing = || finding(format!("no NVIDIA driver: {name} is not found"));
    let module = system.kernel_module.as_ref();
    Some(if system.container && (module.is_some() || system.has_gpu_node()) {
        let capabilities = machine.variables.get("NVIDIA_DRIVER_CAPABILITIES");
        let lacking = capabilities.filter(|list| !list.contains("compute") && !list.contains("all"));
        let finding = finding(format!("the host's driver library {name} is not mounted in this container"))
            .notes(module.map(|version| format!("the host runs driver {version}")))
            .notes(system.has_gpu_node().then_some("the device nodes are here, but are not enough"));
        match lacking {
            Some(list) => finding.help(format!("add `compute` to NVIDIA_DRIVER_CAPABILITIES, now {list:?}")),
            None => finding.help(START_WITH_GPUS),
        }
    } else if system.wsl && !system.container {
        missing()
            .note("WSL gets the library from Windows, in /usr/lib/wsl/lib")
            .help("install NVIDIA's driver on Windows, not inside WSL; then run `wsl --update` and `wsl --shutdown`")
    } else if let Some(version) = module {
        missing()
            .note(format!("kernel module {version} is loaded, but its libraries are not installed"))
            .help(
                "install the compute libraries of that version (libnvidia-compute, libcuda1 or nvidia-utils)",
            )
    } else {
        missing()
            .notes(match system.pci_gpus {
                Some(0) => Some("the PCI bus has no NVIDIA GPU"),
                Some(_) => Some("the PCI bus has an NVIDIA GPU"),
                None => None,
            })
            .help(match system.container {
                true => format!("install NVIDIA's driver on the host, and {START_WITH_GPUS}"),
                false => "install NVIDIA's driver; no toolkit, wheel or conda package contains it".into(),
            })
            .help("to judge files for another machine, run `cuvet check PATH --gpu NAME --driver VERSION`")
    })
}
