use super::Machine;
use crate::Finding;
use crate::phrase::{counted, listed};

crate::rule! {
    /// `CUDA_VISIBLE_DEVICES` hides every GPU.
    ///
    /// The variable is a list of GPU numbers or UUIDs, and the driver reads it up to the first entry that names
    /// no GPU. If it is empty, or starts with `-1`, `all` or a number past the last GPU, programs get error 100,
    /// "no CUDA-capable device is detected", while nvidia-smi still shows the GPUs.
    ///
    /// Unset it, or number from 0. In a container or a Slurm job the numbers count the GPUs that it was given.
    pub(super) static HIDDEN_GPUS = Error("hidden-gpus");
}

pub(super) fn check(machine: &Machine) -> Option<Finding> {
    let value = machine.variables.get("CUDA_VISIBLE_DEVICES").filter(|_| machine.gpus.is_empty())?;
    let first = value.split(',').next().unwrap_or_default().trim();
    let could_name_one = first.starts_with(|c: char| c.is_ascii_digit() || c == '+')
        || ["GPU-", "MIG-"].iter().any(|prefix| first.starts_with(prefix));
    let hidden = &machine.hidden_gpus;
    if could_name_one && hidden.is_empty() {
        return None;
    }
    let gpus = listed(hidden.iter().enumerate().map(|(number, gpu)| format!("{number} is {}", gpu.name)));
    Some(
        HIDDEN_GPUS
            .finding(format!("CUDA_VISIBLE_DEVICES={value:?} hides every GPU"))
            .note(match hidden.len() {
                0 => "its first entry is neither a GPU's number nor a UUID".into(),
                count => format!("without it the driver finds {}: {gpus}", counted(count, "GPU")),
            })
            .help("unset CUDA_VISIBLE_DEVICES, or set it to a GPU's number, such as 0"),
    )
}
