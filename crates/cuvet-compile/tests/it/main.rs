//! Compiling with real compilers.

mod cache;
mod python;

use cuvet_compile::{Compiler, Needs, Toolchain};
use cuvet_host::Installation;
use cuvet_image::Arch;
use cuvet_testkit::Toolkit;

fn installations(toolkits: &[Toolkit]) -> Vec<Installation> {
    toolkits.iter().map(|toolkit| Installation::at(&toolkit.root).unwrap()).collect()
}

fn nvrtc(toolkit: Toolkit) -> Toolchain {
    Toolchain::find(&installations(&[toolkit]), Compiler::Nvrtc, Needs::default()).unwrap()
}

#[test]
fn the_first_installation_that_has_the_target_is_taken() {
    let both = installations(&[Toolkit::cuda_13_0(), Toolkit::cuda_13_5()]);
    let release = |number| {
        let needs = Needs { archs: &[Arch::new(number)], driver: None };
        Toolchain::find(&both, Compiler::Nvrtc, needs).unwrap().version.unwrap().to_string()
    };
    assert_eq!([release(90), release(107)], ["13.0", "13.5"]);
    assert!(
        Toolchain::find(&[], Compiler::Nvrtc, Needs::default())
            .unwrap_err()
            .help
            .unwrap()
            .contains("pip install")
    );
}
