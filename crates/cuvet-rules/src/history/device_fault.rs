use cuvet_sys::CUresult;

use super::Place;
use crate::Finding;
use crate::phrase::listed_up_to;

crate::rule! {
    /// A kernel failed on the GPU.
    ///
    /// Launches return at once, so a fault is reported by some later call, which is innocent; after it, every call in
    /// the context fails. The finding lists the kernels that nothing had waited for, and names one as the suspect if it was
    /// given a bad pointer.
    ///
    /// `cuvet run --sync` waits after each launch and so names the one. For the line inside the kernel, build with
    /// `-lineinfo` and run `compute-sanitizer`.
    pub static DEVICE_FAULT = Error("device-fault");
}

/// A launch that may have caused a fault.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// The kernel's name.
    pub kernel: String,
    /// Where it was launched.
    pub place: Place,
    /// What was wrong with its arguments.
    pub suspicions: Vec<Finding>,
}

/// `call` returned `code` while `launches`, oldest first, were under way. With `exact`, it waited for them alone.
pub fn device_fault(call: &str, code: CUresult, launches: &[Launch], exact: bool) -> Finding {
    let what = match code {
        CUresult::ILLEGAL_ADDRESS => "accessed an illegal address",
        CUresult::MISALIGNED_ADDRESS => "accessed a misaligned address",
        CUresult::ASSERT => "failed an assertion",
        CUresult::LAUNCH_TIMEOUT => "ran into the display's time limit",
        CUresult::HARDWARE_STACK_ERROR => "overflowed or damaged its stack",
        CUresult::ILLEGAL_INSTRUCTION => "ran an illegal instruction",
        _ => "failed on the GPU",
    };
    let mut names: Vec<String> = Vec::new();
    for name in launches.iter().rev().map(|launch| format!("`{}`", launch.kernel)) {
        if !names.contains(&name) {
            names.insert(0, name);
        }
    }
    let mut finding = DEVICE_FAULT.finding(match &names[..] {
        [name] => format!("the kernel {name} {what}"),
        _ => format!("a kernel {what}"),
    });
    finding = finding.note(match exact {
        true => format!("waiting for this launch gave {code}"),
        false => format!("`{call}` is innocent: it only reported {code}, as every later call will"),
    });
    match launches {
        [] => finding = finding.note("cuvet saw no launch since the last synchronisation"),
        [launch] if !exact && !launch.place.0.is_empty() => {
            finding = finding.note(format!("launched{}", launch.place))
        }
        _ if names.len() > 1 => {
            let latest = listed_up_to(12, names.iter().rev());
            finding =
                finding.note(format!("launched since the last synchronisation, latest first: {latest}"));
        }
        _ => {}
    }
    let suspicions =
        launches.iter().flat_map(|launch| launch.suspicions.iter().map(move |suspicion| (launch, suspicion)));
    for (launch, suspicion) in suspicions.take(4) {
        let place =
            (launches.len() > 1 && !launch.place.0.is_empty()).then(|| format!("launched{}", launch.place));
        let lines = [format!("suspect: {}", suspicion.message)]
            .into_iter()
            .chain(place)
            .chain(suspicion.notes.clone());
        finding = finding.note(lines.collect::<Vec<_>>().join("\n"));
        finding.help = finding.help.or_else(|| suspicion.help.clone());
    }
    match finding.help {
        Some(_) => finding,
        None if code == CUresult::ASSERT => {
            finding.help("the assertion's own text is in the program's output")
        }
        None if names.len() == 1 => {
            finding.help("for the line in the kernel, build with `-lineinfo` and run `compute-sanitizer`")
        }
        None => finding.help("run with `cuvet run --sync` to find the one launch"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::samples::*;

    #[test]
    fn candidates_are_listed_and_a_suspect_is_named() {
        let launch = |kernel: &str| Launch {
            kernel: kernel.into(),
            place: event("", 9, "solver").place,
            ..Launch::default()
        };
        let mut launches = ["narrow", "fill", "narrow"].map(launch);
        let judge = |launches: &[Launch], exact| {
            device_fault("cudaMemcpy", CUresult::ILLEGAL_ADDRESS, launches, exact)
        };
        let (several, exact) = (judge(&launches, false), judge(&launches[1..2], true));
        launches[1].suspicions.push(crate::history::host_pointer(&argument(0)));
        insta::assert_snapshot!(format!("{several}\n{exact}\n{}", judge(&launches, false)));
    }
}
