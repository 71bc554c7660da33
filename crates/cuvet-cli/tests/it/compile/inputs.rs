//! Files as people save and name them.

use super::{Project, kernels, places};

#[test]
fn the_column_is_right_however_the_file_was_saved() {
    let project = Project::new();
    let cuda = "// größe\n__global__ void k(float *x) {\n\t/* é漢 */ x[0]  = \"ü\"[0] + oops;\n}\n";
    let python = "# größe\nnäme = 'é'; m = SourceModule(\"\"\"\\\n\t__global__ void k() {\\n\\t/* é漢 */  oops; }\"\"\")\n";
    for (name, text, place) in
        [("my földer/a b.cu", cuda, "compile-error 3:28"), ("my földer/a b.py", python, "compile-error 3:37")]
    {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), windows.as_bytes(), &utf16] {
            for compiler in ["nvrtc", "nvcc"] {
                let report = project.write(name, bytes).json(&[name, "--compiler", compiler]);
                assert_eq!(places(&report), [place], "{report:#}");
                assert_eq!(report["findings"][0]["locations"][0]["file"], name);
            }
        }
    }
}

#[test]
fn names_and_macros_stay_text_on_their_way_through_nvcc() {
    let project = Project::new();
    let name = "$(touch made), `touch made`/\"$(touch made)\".cu";
    project.write("$(touch made), `touch made`/type.h", "typedef short T;");
    project.write(name, "#include \"type.h\"\nstatic_assert(sizeof TEXT == 14, \"\");\nextern \"C\" __global__ void k(T *) {}");
    let report =
        project.json(&[name, "--compiler", "nvcc", "-DTEXT=\"$(touch made)\"", "-o", "$(touch made).cubin"]);
    assert_eq!(kernels(&report), ["k(short*)"], "{report:#}");

    project.write("a.py", "SourceModule('#include <time.h>', nvcc='./x', options=['-Xcompiler', ';touch made;'])\nopen('made', 'w')");
    assert_eq!(places(&project.json(&["a.py"])), ["source-skipped 1:1"]);
    assert!(project.path("$(touch made).cubin").exists() && !project.path("made").exists());
}

#[test]
fn what_cannot_be_read_or_would_be_lost_is_refused() {
    let project = Project::new();
    project.write("a.cu", "// mine").write("binary.cu", b"\x7fELF\0\0");
    for name in ["missing.cu", "binary.cu", "."] {
        let outcome = project.compile(&[name]);
        assert!(
            outcome.status == Some(2) && outcome.stdout.contains("unreadable-file"),
            "{}",
            outcome.stdout
        );
    }
    assert_eq!(project.compile(&["a.cu", "-o", "./a.cu"]).status, Some(2));
    assert_eq!(std::fs::read(project.path("a.cu")).unwrap(), b"// mine");
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let project = Project::new();
    let outcome = project.write("a.cu", "#error \x1b[2J \u{9b} \u{202e}\n").compile(&[
        "a.cu",
        "--log",
        "--compiler",
        "nvrtc",
    ]);
    assert!(
        outcome.stdout.contains("\\u{1b}[2J") && !outcome.stdout.contains(['\x1b', '\u{9b}', '\u{202e}']),
        "{}",
        outcome.stdout
    );
}
