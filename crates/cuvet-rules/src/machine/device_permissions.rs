use super::Machine;
use crate::Finding;
use crate::phrase::listed_up_to;

crate::rule! {
    /// This user may not open the GPU's device nodes.
    ///
    /// The driver needs to read and write `/dev/nvidiactl`, `/dev/nvidia-uvm` and a `/dev/nvidiaN`. Some systems
    /// give them to a group, usually `video`; in a container the device cgroup or SELinux can refuse them as well.
    /// Programs then find no GPU, although the same program works for root.
    pub(super) static DEVICE_PERMISSIONS = Error("device-permissions");
}

pub(super) fn check(machine: &Machine) -> Option<Finding> {
    let nodes = &machine.system.device_nodes;
    // A job scheduler denies the GPUs of other jobs on purpose.
    let (gpus, shared): (Vec<_>, Vec<_>) =
        nodes.iter().partition(|node| node.path.ends_with(char::is_numeric));
    let blocked =
        shared.iter().any(|node| node.denied) || (!gpus.is_empty() && gpus.iter().all(|n| n.denied));
    if !blocked || machine.works() {
        return None;
    }
    let denied = listed_up_to(4, nodes.iter().filter(|node| node.denied).map(|node| &node.path));
    let finding = DEVICE_PERMISSIONS.finding(format!("this user has no permission to open {denied}"));
    Some(match machine.system.container {
        true => finding
            .help("start the container with `--gpus all` and `--group-add` for the group that owns the nodes")
            .help("if it worked before, restart the container: reloading systemd can take its devices away"),
        false => finding
            .help("join the group that `ls -l /dev/nvidia*` shows (`sudo usermod -aG video $USER`), and log in again")
            .help("on a cluster, ask the scheduler for a GPU"),
    })
}
