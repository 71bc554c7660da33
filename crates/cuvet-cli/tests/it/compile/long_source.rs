//! A source for `--reduce`.

/// 500 lines in which each function calls the one before, and each variable uses the one before.
pub(crate) fn with_mistake(mistake: &str) -> String {
    let mut source = "#include <stdio.h>\n/* A long\n   source. */\n#define N 8\nfloat on_host();\n__device__ float f0(float x) { return x; }\n".to_owned();
    for n in 1..=45 {
        source += &format!(
            "// Step {n}.\n__device__ float f{n}(float x)\n{{\n    float sum = 0;\n    for (int i = 0; i < N; i++) {{\n        \
             sum += f{}(x + i);\n    }}\n    return sum;\n}}\n\n",
            n - 1
        );
    }
    source +=
        "__global__ void k(float *x,\n                  int n)\n{\n    float v0 = *x;\n    if (n > 0) {\n";
    source.extend((1..=40).map(|n| format!("        float v{n} = f{n}(v{});\n", n - 1)));
    source + &format!("        x[n] = f45(v40) + {mistake};\n    }}\n}}\n")
}
