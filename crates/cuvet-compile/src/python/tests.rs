use std::path::Path;

use proptest::prelude::*;

use super::*;

/// The source of each call, or `?` for one that is skipped.
fn read(script: &str) -> Vec<String> {
    let found = sources(Path::new("/app/a.py"), script, &[]);
    found.into_iter().map(|call| call.literal.map_or("?".to_owned(), |literal| literal.job.source)).collect()
}

fn only(script: &str) -> Literal {
    sources(Path::new("/app/a.py"), script, &[]).remove(0).literal.unwrap()
}

#[test]
fn follows_literals_names_and_sums() {
    let cases = [
        (r#"SourceModule("a\n\x41\101\\ \d" r'\n' """b"c""")"#, "a\nAA\\ \\d\\nb\"c"),
        ("A = 'a'\nB: str = A + ('b'\n 'c')\nB += 'd'\ncompiler.SourceModule(B)", "abcd"),
        ("def f():\n    cp.RawModule(code=textwrap.dedent(S).strip())\nS = f'{{a}}'", "{a}"),
        ("from pycuda.compiler import SourceModule as M\nprint 'old'\nM(source='a\\\nb')", "ab"),
        ("s = 'x'\ndef f():\n\ts = 'a'\n\tif c:\n\t\treturn RawKernel(s, 'k')\ndef g(s): pass", "a"),
        ("s = 'x'; s = 'a'\nm = SourceModule(s)\ns = 'y'", "a"),
        ("t = f\"{d[\"SourceModule('x')\"]}\" # SourceModule('y')\nSourceModule('a')", "a"),
    ];
    for (script, source) in cases {
        assert_eq!(read(script), [source], "{script}");
    }
}

#[test]
fn what_only_running_could_tell_is_skipped() {
    let sources = [
        "'a%d' % n",
        "f'a{n}'",
        "'a{}'.format(n)",
        "open('k.cu').read()",
        "'a' if c else 'b'",
        "self.s",
        "'a' + t",
        "'ab'[0]",
        "''.join(p)",
    ];
    let scripts = [
        "s = 'a'\nif c:\n    s = 'b'\nSourceModule(s)",
        "s = 'a'\nif c: s = 'b'\nSourceModule(s)",
        "s = 'a'\nfor i in r:\n    SourceModule(s)\n    s = 'b'",
        "s = 'a'\ndef f(s):\n    SourceModule(s)",
        "s = 'a'\ndef f():\n    global s\n    s = 'b'\nSourceModule(s)",
        "s = 'a'\ns %= n\nSourceModule(s)",
        "s = 'a'\n[SourceModule(s) for s in all]",
        "s = 'a'\nwith x as s:\n    SourceModule(s)",
        "s = 'a'\ns, t = f()\nSourceModule(s)",
        "class C:\n    s = 'a'\n    def f(self):\n        SourceModule(s)",
        "s = s + 'a'\nSourceModule(s)",
    ];
    for script in
        sources.map(|source| format!("SourceModule({source})")).iter().map(String::as_str).chain(scripts)
    {
        assert_eq!(read(script), ["?"], "{script}");
    }
    assert!(read("RawModule(path='k.cubin')\nclass SourceModule(Base): pass\nSourceModule('a')").is_empty());
}

#[test]
fn options_are_those_of_the_library() {
    let script = "HERE = os.path.dirname(os.path.abspath(__file__))\n\
        SourceModule('a', options=['-O3', '-ccbin', 'x', flag], no_extern_c=True, arch='sm_80',\n\
        include_dirs=[HERE, str(Path(__file__).parent / 'inc'), 'relative'])";
    let literal = only(script);
    assert_eq!(literal.job.options, ["-O3", "-I/app", "-I/app/inc"]);
    assert_eq!(literal.left_out, ["options", "-ccbin=x"]);
    assert_eq!((literal.job.is_wrapped(), literal.job.archs), (false, vec![Arch::new(80)]));

    let literal = only("cp.RawModule(code='a', options=('--std=c++20',), name_expressions=['k<int>'])");
    assert_eq!(literal.job.options, ["-std=c++20", "-ftz=true", "--device-as-default-execution-space"]);
    assert_eq!(
        (literal.compiler, literal.job.instantiate),
        (Some(Compiler::Nvrtc), vec!["k<int>".to_owned()])
    );
}

#[test]
fn a_list_that_may_have_grown_is_not_taken_for_whole() {
    let left_out = |use_: &str| only(&format!("o = ['-DA']\n{use_}\nSourceModule('a', options=o)")).left_out;
    for change in ["if c: o.append('-DB')", "def f():\n    o.extend(x)", "add_flags(o)", "p = o"] {
        assert_eq!(left_out(change), ["options"], "{change}");
    }
    for harmless in ["print(o)", "p = o + ['-DB']", "o += ['-DB']", "x.o.append(1)", "f(o=1)"] {
        assert!(left_out(harmless).is_empty(), "{harmless}");
    }
}

#[test]
fn names_that_double_do_not_take_for_ever() {
    let doubling: String = (0..90).map(|n| format!("s{} = s{n} + s{n}\n", n + 1)).collect();
    assert_eq!(read(&format!("s0 = ''\n{doubling}SourceModule(s90)")), ["?"]);
    assert!(read(&"SourceModule(".repeat(5_000)).iter().all(|source| source == "?"));
    assert_eq!(read(&format!("SourceModule({}'a'", "(".repeat(3_000))), ["?"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 500, ..ProptestConfig::default() })]

    #[test]
    fn every_byte_of_a_source_has_a_place(script in r#"(SourceModule\(|RawKernel\(|s|=|\+=|\+|/|,|\.|\(|\)|\[|\]|'|"""|f'|\{|\}|\\|\n|    |é|def |for |os|x4|;|'a')*"#) {
        for literal in sources(Path::new("a.py"), &script, &[]).into_iter().filter_map(|call| call.literal.ok()) {
            let offsets = literal.job.origin.unwrap().offsets;
            prop_assert_eq!(offsets.len(), literal.job.source.len());
            prop_assert!(offsets.iter().all(|offset| script.is_char_boundary(*offset as usize)));
        }
    }
}
