use super::Machine;
use super::no_driver::START_WITH_GPUS;
use crate::Finding;
use crate::phrase::listed;

crate::rule! {
    /// The driver's library loads, but cannot reach a GPU.
    ///
    /// Between libcuda and a GPU lie the `nvidia` and `nvidia_uvm` kernel modules and their nodes under `/dev`.
    /// The finding names the first of them that is missing. After a kernel update the module may not have been
    /// rebuilt, or Secure Boot may refuse it. A container has only the nodes that it was started with.
    pub(super) static NO_DEVICE = Error("no-device");
}

pub(super) fn check(machine: &Machine) -> Option<Finding> {
    let system = &machine.system;
    let code =
        machine.driver.init.filter(|code| [0, 100, 101, 304, 999].contains(code) && !machine.works())?;
    // Jetson and WSL have neither this module nor these nodes.
    if system.os != "linux" || system.wsl || machine.has_node("/dev/nvmap") {
        return None;
    }
    let finding = |message: &str| NO_DEVICE.finding(message).note(format!("cuInit gives error {code}"));
    let mut missing: Vec<_> = ["/dev/nvidiactl", "/dev/nvidia-uvm"].into();
    missing.retain(|path| !machine.has_node(path));
    if !system.has_gpu_node() {
        missing.push("/dev/nvidia0");
    }
    Some(if missing.is_empty() {
        return None;
    } else if system.container && missing == ["/dev/nvidia-uvm"] {
        finding("this container has the GPU but lacks /dev/nvidia-uvm, which nvidia-smi does not need and CUDA does")
            .help("on the host, run `sudo nvidia-modprobe -u -c 0`; then restart the container with that node too")
    } else if system.container {
        finding(&format!("this container lacks the GPU's device nodes {}", listed(&missing)))
            .notes(
                system.kernel_module.is_none().then_some("no NVIDIA kernel module is to be seen on the host"),
            )
            .help(START_WITH_GPUS)
    } else if system.kernel_module.is_some() {
        finding(&format!("the kernel module is loaded, but /dev lacks {}", listed(&missing)))
            .help("create the device nodes with `sudo nvidia-modprobe -u -c 0`")
    } else if system.pci_gpus == Some(0) {
        finding("this machine has no NVIDIA GPU: no device on the PCI bus, no kernel module, no device nodes")
            .help("in a virtual machine, pass a GPU through; on a cluster, use a GPU node")
    } else if system.nouveau {
        finding("the nouveau kernel module holds the GPU in place of NVIDIA's")
            .help("put `blacklist nouveau` in /etc/modprobe.d, rebuild the initramfs, and reboot")
    } else {
        finding("the `nvidia` kernel module is not loaded, so there are no device nodes")
            .help("run `sudo modprobe nvidia`; if that fails, see `dkms status` and `mokutil --sb-state`")
    })
}
