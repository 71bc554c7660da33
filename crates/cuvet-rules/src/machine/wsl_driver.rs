use super::no_driver::START_WITH_GPUS;
use super::{CopyKind, Machine};
use crate::{Finding, Location};

crate::rule! {
    /// Under WSL, the driver that Windows provides is shadowed or incomplete.
    ///
    /// WSL has no NVIDIA kernel module. Windows provides a libcuda of its own in `/usr/lib/wsl/lib`, which
    /// reaches the GPU through `/dev/dxg`. A Linux driver installed inside WSL shadows it and finds no GPU.
    ///
    /// In a container under WSL, Windows drivers from 555 on also need `libnvdxgdmal.so.1`. An older NVIDIA
    /// Container Toolkit does not mount it, and `cuInit` gives error 500, "named symbol not found".
    pub(super) static WSL_DRIVER = Error("wsl-driver");
}

pub(super) fn check(machine: &Machine) -> Option<Finding> {
    if !machine.system.wsl || machine.works() {
        return None;
    }
    let copy = machine.libcuda.loaded.as_ref()?;
    if let (Some(version), false) = (&copy.version, copy.kind == CopyKind::Wsl) {
        let own = machine.libcuda.shadowed.iter().find(|other| other.kind == CopyKind::Wsl);
        return Some(
            WSL_DRIVER
                .finding(format!("a Linux libcuda {version} is loaded in place of the one that WSL provides"))
                .at(Location::file(&copy.path))
                .notes(own.map(|own| format!("it shadows {own}")))
                .note("only the library from the Windows driver reaches the GPU")
                .help("remove the Linux driver's packages (cuda-drivers, libnvidia-compute), and keep the toolkit")
                .help("or put /usr/lib/wsl/lib first in LD_LIBRARY_PATH"),
        );
    }
    if machine.driver.init == Some(500) && machine.system.container {
        return Some(
            WSL_DRIVER
                .finding("the driver fails to start in this WSL container, with error 500")
                .note("Windows drivers from 555 on need libnvdxgdmal.so.1, which older container tools do not mount")
                .help("update Docker Desktop to 4.31 or later, or nvidia-container-toolkit to 1.14.4 or later"),
        );
    }
    (!machine.has_node("/dev/dxg")).then(|| {
        WSL_DRIVER.finding("/dev/dxg, through which WSL reaches the GPU, is missing").help(
            match machine.system.container {
                true => START_WITH_GPUS,
                false => "use WSL 2 (`wsl --set-version DISTRIBUTION 2`), and run `wsl --update`",
            },
        )
    })
}
