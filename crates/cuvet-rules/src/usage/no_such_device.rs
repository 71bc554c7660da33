use crate::Finding;
use crate::phrase::counted;

crate::rule! {
    /// A program asks for a GPU by a number that none has.
    ///
    /// The driver says "invalid device ordinal" (101). Devices are numbered from 0, among those that
    /// `CUDA_VISIBLE_DEVICES` leaves visible: with `CUDA_VISIBLE_DEVICES=3`, that GPU is device 0.
    ///
    /// Use a number below the count. In a job of several machines, use the local rank, not the global one.
    pub static NO_SUCH_DEVICE = Error("no-such-device");
}

/// Device `ordinal` was asked for, and `count` are visible.
pub fn no_such_device(ordinal: i64, count: u32) -> Finding {
    NO_SUCH_DEVICE
        .finding(format!(
            "there is no device {ordinal}: this process sees {}",
            counted(count as usize, "GPU")
        ))
        .help("devices are numbered from 0, among those that `CUDA_VISIBLE_DEVICES` leaves visible")
}
