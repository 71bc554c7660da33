use super::{Build, Caller, Compiler, Diagnostic};
use crate::Finding;
use crate::phrase::listed;

crate::rule! {
    /// An `#include` names a file that is in none of the folders searched.
    ///
    /// The finding lists those folders, files of a similar name, and folders nearby that do hold the file.
    ///
    /// PyCUDA and CuPy compile a copy of the source in a temporary folder, so a header beside the script is not
    /// found until its folder is named; for PyCUDA that must be an absolute path.
    ///
    /// ```python
    /// SourceModule(source, include_dirs=[os.path.dirname(os.path.abspath(__file__))])
    /// ```
    pub(super) static HEADER_NOT_FOUND = Error("header-not-found");
}

/// Prefixes of NVIDIA's headers, and the wheel that holds them, less its `nvidia-`.
const PACKAGES: &[(&str, &str)] = &[
    ("cuda/", "cuda-cccl"),
    ("cub/", "cuda-cccl"),
    ("thrust/", "cuda-cccl"),
    ("nv/target", "cuda-cccl"),
    ("crt/", "cuda-crt"),
    ("curand", "curand"),
    ("cublas", "cublas"),
    ("cufft", "cufft"),
    ("cusparse", "cusparse"),
    ("cusolver", "cusolver"),
    ("nvrtc.h", "cuda-nvrtc"),
    ("cuda.h", "cuda-runtime"),
    ("cuda_runtime", "cuda-runtime"),
    ("cuda_fp", "cuda-runtime"),
    ("cuda_bf16.h", "cuda-runtime"),
    ("cooperative_groups", "cuda-runtime"),
    ("mma.h", "cuda-runtime"),
];

pub(super) fn check(diagnostic: &Diagnostic, build: &Build) -> Option<Finding> {
    let header = diagnostic.missing_header()?;
    let search = diagnostic.search.clone().unwrap_or_default();
    let mut folders = search.folders;
    if build.compiler == Compiler::Nvcc {
        folders.push("the host compiler's own folders".to_owned());
    }
    let temporary = match build.caller {
        Caller::PyCuda { .. } => Some(
            "PyCUDA compiles in a temporary folder: it searches neither the script's folder nor a relative path",
        ),
        Caller::CuPy => Some("CuPy compiles in a temporary folder, and does not search the script's folder"),
        Caller::Command | Caller::Library => None,
    };
    let searched = if folders.is_empty() {
        "no folder was searched".into()
    } else {
        format!("searched:\n{}", folders.join("\n"))
    };
    let mut finding = diagnostic
        .finding(&HEADER_NOT_FOUND, format!("the header `{header}` is in none of the folders searched"))
        .note(searched)
        .notes(search.absent.iter().map(|folder| format!("the folder {folder} does not exist")))
        .notes(temporary);
    if let Some(folder) = search.holders.first() {
        return Some(finding.help(format!("it lies in {folder}: pass {}", build.caller.include_dir(folder))));
    }
    if !search.similar.is_empty() {
        let names =
            listed(search.similar.iter().map(|name| format!("`{name}`"))).replace("` and `", "` or `");
        finding = finding.help(format!("did you mean {names}?"));
    }
    if let Some((_, package)) = PACKAGES.iter().find(|(prefix, _)| header.starts_with(prefix)) {
        let package = match build.version.map(|version| version.major) {
            Some(major @ ..13) => format!("{}-cu{major}", package.replace("cuda-crt", "cuda-nvcc")),
            _ => (*package).to_owned(),
        };
        finding = finding.help(format!("for NVIDIA's headers of this kind: `pip install nvidia-{package}`"));
    }
    Some(
        finding
            .help(format!("name the folder that holds it: {}", build.caller.include_dir("/path/to/folder"))),
    )
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::super::*;

    #[test]
    fn names_the_folders_and_the_one_that_holds_it() {
        let build = build("", Compiler::Nvcc, Caller::PyCuda { extern_c: true });
        let search = HeaderSearch {
            folders: vec!["/cuda".into()],
            holders: vec!["/app".into()],
            ..Default::default()
        };
        let missing = Diagnostic { search: Some(search), ..error("my.h: No such file or directory", 2) };
        insta::assert_snapshot!(super::check(&missing, &build).unwrap());
        assert_eq!(
            super::check(&said(Stage::Link, "cannot find -lx: No such file or directory"), &build),
            None
        );
    }
}
