//! The command line itself.

use crate::{Outcome, cuvet};

#[test]
fn completions_offer_the_flags_and_no_hidden_command() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = Outcome::of(cuvet().args(["completions", shell])).stdout;
        let offers_probe = script.split(|c: char| !c.is_alphabetic()).any(|word| word == "probe");
        assert!(script.contains("quarantine") && !offers_probe, "{shell}");
    }
}

#[test]
fn a_flag_of_nvcc_is_shown_its_place() {
    for (flag, tip) in
        [("-arch=sm_80", "`--arch sm_90`"), ("-cubin", "`-- -cubin`"), ("-lineinfo", "`-- -lineinfo`")]
    {
        let Outcome { status, stderr, .. } = Outcome::of(cuvet().args(["compile", "k.cu", flag]));
        assert!(status == Some(2) && stderr.contains(flag) && stderr.contains(tip), "{stderr}");
    }
}

#[test]
fn every_list_of_targets_takes_commas() {
    for [command, flag] in [["check", "--gpu"], ["inspect", "--arch"], ["compile", "--arch"]] {
        let outcome = Outcome::of(cuvet().args([command, "missing", flag, "sm_80,H100"]));
        assert!(outcome.stdout.contains("cannot read missing"), "{command}: {}", outcome.stderr);
    }
}

#[test]
fn every_command_takes_a_format_in_capitals() {
    for command in ["check", "inspect", "compile", "explain"] {
        assert!(
            Outcome::of(cuvet().args([command, "209", "--format", "JSON"])).json().is_object(),
            "{command}"
        );
    }
    let refused = Outcome::of(cuvet().args(["run", "--format", "JSON", "true"]));
    assert!(refused.status == Some(2) && refused.stderr.contains("--output"), "{}", refused.stderr);
}

#[test]
fn a_misspelt_name_gets_the_nearest() {
    for (typed, meant) in [("cuMemAloc", "`cuMemAlloc`"), ("freed-pionter", "`freed-pointer`")] {
        assert!(Outcome::of(cuvet().args(["explain", typed])).stdout.contains(meant), "{typed}");
    }
}
