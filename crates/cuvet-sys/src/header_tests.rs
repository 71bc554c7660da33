//! Has a C++ compiler compare every layout, value and signature with the real `cuda.h`.

use std::process::Command;

use cuvet_testkit::{Toolkit, succeed};

use crate::*;

/// Encodes a function's parameters as one digit each: the size in bytes, or 9 for a large struct.
const SHAPE: &str = "
#include <cstddef>
#include <cudaTypedefs.h>
template <class... A> constexpr unsigned long long shape(CUresult (*)(A...)) {
    unsigned long long digits = 0;
    ((digits = digits * 10 + (sizeof(A) > 8 ? 9 : sizeof(A))), ...);
    return digits;
}
";

macro_rules! shapes {
    ($($name:ident($($arg:ident: $ty:ty),*) since $since:literal $(per_thread $twin:ident)?;)*) => {
        [$((Entry::$name, &[$(size_of::<$ty>()),*] as &[usize])),*]
    };
}

fn compiles(claims: &[String], flags: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("claims.cpp");
    let claims: String = claims.iter().map(|claim| format!("static_assert({claim});\n")).collect();
    std::fs::write(&source, format!("{SHAPE}{claims}")).unwrap();
    let include = Toolkit::cuda_13_5().root.join("include");
    succeed(
        Command::new("c++")
            .args(["-std=c++17", "-fsyntax-only", "-w", "-I"])
            .arg(include)
            .args(flags)
            .arg(source),
    );
}

#[test]
fn layouts_and_values_match_the_header() {
    let mut claims = Vec::new();
    for (name, size, fields) in types::LAYOUTS {
        claims.push(format!("sizeof({name}) == {size}"));
        for (field, offset) in *fields {
            claims.push(format!("offsetof({name}, {}) == {offset}", field.trim_start_matches("r#")));
        }
    }
    claims.extend(constants::CONSTANTS.iter().map(|(name, value)| format!("{name} == {value}")));
    claims.extend(CUresult::ALL.iter().map(|(code, name)| format!("{name} == {}", code.0)));
    compiles(&claims, &[]);
}

#[test]
fn signatures_and_versions_match_the_header() {
    let shapes = entry_points!(shapes);
    let mut claims = Vec::new();
    for &entry in Entry::ALL {
        let (_, sizes) = shapes.iter().find(|(listed, _)| *listed == entry.ordinary()).unwrap();
        let shape = sizes.iter().fold(0, |digits, &size| digits * 10 + size.min(9));
        claims.push(format!("shape(decltype(&{})()) == {shape}ull", entry.symbol()));
        claims.push(format!("shape(PFN_{}_v{}()) == {shape}ull", entry.name(), entry.since()));
    }
    // With this macro the header declares every symbol under its exported name.
    compiles(&claims, &["-D__CUDA_API_VERSION_INTERNAL"]);
}
