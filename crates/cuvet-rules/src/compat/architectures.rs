//! GPU architectures, and the toolkits and drivers that support each.

use cuvet_image::{Arch, Version};

use super::Release;

/// What is known of one compute capability.
#[derive(Debug)]
pub struct Architecture {
    /// The capability.
    pub arch: Arch,
    /// Well-known GPUs that have it.
    pub examples: &'static str,
    /// The first toolkit that builds for it (10.0 stands for anything older).
    pub first_toolkit: Version,
    /// The last toolkit that builds for it, if it has been dropped.
    pub last_toolkit: Option<Version>,
    /// The last driver branch that runs it, if it has been dropped.
    pub last_driver: Option<u16>,
    /// It is a Jetson part, for which NVIDIA promises no other capability's cubins.
    pub tegra: bool,
}

const fn current(number: u16, first: (u16, u16), examples: &'static str) -> Architecture {
    let first_toolkit = Version::new(first.0, first.1);
    Architecture {
        arch: Arch::new(number),
        examples,
        first_toolkit,
        last_toolkit: None,
        last_driver: None,
        tegra: false,
    }
}

const fn dropped(number: u16, last: (u16, u16), driver: u16, examples: &'static str) -> Architecture {
    Architecture {
        last_toolkit: Some(Version::new(last.0, last.1)),
        last_driver: Some(driver),
        ..current(number, (10, 0), examples)
    }
}

/// Jetson drivers are numbered apart, so no branch is their last.
const fn tegra(architecture: Architecture) -> Architecture {
    Architecture { tegra: true, last_driver: None, ..architecture }
}

/// Every architecture that cuvet knows, oldest first.
pub static ARCHITECTURES: &[Architecture] = &[
    dropped(30, (10, 2), 470, "K10, GTX 680"),
    dropped(35, (11, 8), 470, "K20, K40"),
    dropped(37, (11, 8), 470, "K80"),
    dropped(50, (12, 9), 580, "GTX 750"),
    dropped(52, (12, 9), 580, "M60, GTX 9xx"),
    tegra(dropped(53, (12, 9), 580, "Jetson Nano")),
    dropped(60, (12, 9), 580, "P100"),
    dropped(61, (12, 9), 580, "P40, GTX 10xx"),
    tegra(dropped(62, (12, 9), 580, "Jetson TX2")),
    dropped(70, (12, 9), 580, "V100"),
    tegra(dropped(72, (12, 9), 580, "Jetson Xavier")),
    current(75, (10, 0), "T4, RTX 20xx"),
    current(80, (11, 0), "A100, A30"),
    current(86, (11, 1), "A10, A40, RTX 30xx"),
    tegra(current(87, (11, 4), "Jetson Orin")),
    tegra(current(88, (13, 0), "")),
    current(89, (11, 8), "L4, L40, RTX 40xx"),
    current(90, (11, 8), "H100, H200"),
    current(100, (12, 8), "B200, GB200"),
    // CUDA 13 renumbered it to 110.
    tegra(Architecture { last_toolkit: Some(Version::new(12, 9)), ..current(101, (12, 8), "") }),
    current(103, (12, 9), "B300, GB300"),
    current(107, (13, 4), "Rubin"),
    tegra(current(110, (13, 0), "Jetson Thor")),
    current(120, (12, 8), "RTX 50xx, RTX PRO"),
    current(121, (12, 9), "GB10 (DGX Spark)"),
];

impl Architecture {
    /// The entry for an architecture, whatever its suffix; `None` if it is not in the table.
    pub fn of(arch: Arch) -> Option<&'static Self> {
        ARCHITECTURES.iter().find(|known| known.arch.number == arch.number)
    }

    /// The first release whose driver runs it.
    pub fn first_driver(&self) -> Option<&'static Release> {
        // Driver 565 had no toolkit, but already knew sm_100.
        Release::at_least(if self.arch.number == 100 { Version::new(12, 7) } else { self.first_toolkit })
    }

    /// Its last toolkit, if that is of an older major version than `major`.
    pub fn dropped_before(&self, major: u16) -> Option<Version> {
        self.last_toolkit.filter(|last| last.major < major)
    }
}
