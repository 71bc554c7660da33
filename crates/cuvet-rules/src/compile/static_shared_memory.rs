use cuvet_image::names::Name;

use super::facts::labelled;
use super::{Build, Diagnostic};
use crate::Finding;
use crate::phrase::grouped;

crate::rule! {
    /// A kernel declares more `__shared__` memory than a kernel may.
    ///
    /// Shared arrays of a fixed size are limited to 48 KiB a block on most targets, however much the GPU has.
    /// More is available as dynamic shared memory, after raising the kernel's attribute
    /// `MAX_DYNAMIC_SHARED_SIZE_BYTES`; its size is then given at the launch.
    ///
    /// ```cpp
    /// extern __shared__ float tile[];
    /// ```
    pub(super) static STATIC_SHARED_MEMORY = Error("static-shared-memory");
}

pub(super) fn check(diagnostic: &Diagnostic, build: &Build) -> Option<Finding> {
    let (_, sizes) = diagnostic.message.split_once("uses too much shared data")?;
    let mut numbers =
        sizes.split(['(', ' ']).filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let (used, limit) = (numbers.next()?, numbers.next_back()?);
    let name = Name::of(diagnostic.quoted()?);
    let mut finding = STATIC_SHARED_MEMORY.finding(format!(
        "`{}` declares {} bytes of shared memory, and the limit is {}",
        name.signature(),
        grouped(used),
        grouped(limit)
    ));
    if let Some(kernel) = build.mentions(name.base()).next() {
        let next = build.mentions("__global__").find(|at| at.line > kernel.line).and_then(|at| at.line);
        let inside = |line| line >= kernel.line && next.is_none_or(|next| line < Some(next));
        let arrays = build.mentions("__shared__").filter(|at| inside(at.line));
        finding.locations.extend(arrays.take(4).map(|at| labelled(at, "declared here")));
        finding.locations.push(labelled(kernel, "in this kernel"));
    }
    Some(finding.help("make the arrays smaller").help(
        "or declare one `extern __shared__` array, raise the kernel's MAX_DYNAMIC_SHARED_SIZE_BYTES attribute, \
         and give the size at the launch",
    ))
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::super::*;

    #[test]
    fn gives_value_and_limit_in_decimal() {
        let build =
            build("__global__ void k(int *) {\n__shared__ int s[20000];", Compiler::Nvrtc, Caller::Command);
        let message = "Entry function '_Z1kPi' uses too much shared data (0x13880 bytes, 0xc000 max)";
        insta::assert_snapshot!(super::check(&said(Stage::Device, message), &build).unwrap());
        assert_eq!(super::check(&said(Stage::Device, &message.replace("shared", "local")), &build), None);
    }
}
