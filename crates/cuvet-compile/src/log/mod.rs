//! A compiler's log as a list of complaints.
//!
//! Five programs write to it: NVIDIA's front end (`k.cu(3): error: ...`, as MSVC does), the host's
//! preprocessor and compiler (`k.cu:3:5: error: ...`), nvcc and its tools (`ptxas fatal   : ...`), NVRTC
//! (`nvrtc: error: ...`) and the linker.

pub(crate) mod columns;

use cuvet_rules::compile::{Diagnostic, Stage};
use cuvet_rules::{Location, Severity};

/// The file in which NVRTC places errors in the names to instantiate.
pub(crate) const NAMES: &str = "__nv_name_map";

/// A complaint, with the line that the compiler echoed and the byte of it that it pointed at.
pub(crate) struct Entry {
    pub(crate) diagnostic: Diagnostic,
    pub(crate) echo: Option<(String, usize)>,
}

pub(crate) fn parse(log: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut lines = log.lines().peekable();
    let mut previous = "";
    while let Some(line) = lines.next() {
        let mut body = Vec::new();
        while let Some(more) = lines.next_if(|more| more.is_empty() || more.starts_with([' ', '\t'])) {
            body.push(more);
        }
        match heading(line) {
            Some(note) if note.severity == Severity::Note => {
                let Some(Entry { diagnostic, .. }) = entries.last_mut() else { continue };
                let label = Some(note.message.clone());
                diagnostic.related.extend(note.location.map(|place| Location { label, ..place }));
                // The chain of instantiations that led to the error comes after its last note.
                let rest = Diagnostic {
                    location: diagnostic.location.clone(),
                    ..Diagnostic::new(note.stage, note.severity, "")
                };
                diagnostic.related.extend(entry(rest, &body).diagnostic.related);
            }
            Some(mut diagnostic) => {
                if diagnostic.message.contains("host compiler properties") && !previous.is_empty() {
                    diagnostic.details.push(previous.to_owned());
                }
                entries.push(entry(diagnostic, &body));
            }
            None => {}
        }
        previous = line;
    }
    entries
}

fn heading(line: &str) -> Option<Diagnostic> {
    let summaries =
        ["Ptx assembly aborted", "ld returned", "merge_elf failed", "linker command failed", "LNK1120"];
    if summaries.iter().any(|summary| line.contains(summary)) {
        return None;
    }
    linker(line).or_else(|| tool(line)).or_else(|| front_end(line))
}

fn severity(words: &str) -> Option<Severity> {
    let mut words = words.split_whitespace().filter(|word| !matches!(*word, "catastrophic" | "internal"));
    let severity = match words.next()? {
        "error" | "fatal" => Severity::Error,
        "warning" => Severity::Warning,
        "note" => Severity::Note,
        _ => return None,
    };
    words.all(|word| word == "error" || word.contains(|c: char| c.is_ascii_digit())).then_some(severity)
}

fn linker(line: &str) -> Option<Diagnostic> {
    let phrases = [
        "undefined reference to",
        "cannot find -l",
        "multiple definition of",
        "undefined symbol: ",
        "unable to find library",
        "error LNK",
    ];
    let start = phrases.iter().find_map(|phrase| line.find(phrase))?;
    if line[..start].contains("): error") || line[..start].ends_with("more ") {
        return None;
    }
    let message = match line[start..].strip_prefix("undefined symbol: ") {
        Some(symbol) => format!("undefined reference to `{symbol}'"),
        None => line[start..].split("; ").next()?.to_owned(),
    };
    Some(Diagnostic::new(Stage::Link, Severity::Error, &message))
}

fn tool(line: &str) -> Option<Diagnostic> {
    let (name, rest) = line.split_once(' ')?;
    let stage = match name {
        "nvcc" | "nvrtc:" | "Command-line" => Stage::Options,
        "ptxas" | "nvlink" | "fatbinary" => Stage::Device,
        _ => return None,
    };
    // A line of the PTX, which the user has never seen, may come first.
    let rest =
        rest.split_once(", line ").and_then(|(_, rest)| rest.split_once("; ")).map_or(rest, |(_, rest)| rest);
    let (kind, message) = rest.split_once(": ")?;
    let message = if name == "nvlink" { message.split(" in '").next()? } else { message };
    Some(Diagnostic::new(stage, severity(kind)?, message))
}

fn front_end(line: &str) -> Option<Diagnostic> {
    // A path may hold ": " too, so the severity marks where it ends.
    let (place, kind, severity, message) = line.match_indices(": ").take(8).find_map(|(end, _)| {
        let (kind, message) = line[end + 2..].split_once(": ")?;
        Some((&line[..end], kind, severity(kind)?, message))
    })?;
    let mut diagnostic = Diagnostic::new(Stage::Source, severity, message);
    diagnostic.number =
        kind.split_once('#').and_then(|(_, number)| number.trim_end_matches("-D").parse().ok());
    diagnostic.location = location(place);
    if place == "At end of source" {
        diagnostic.message += " at the end of the source";
    }
    Some(diagnostic)
}

/// Reads `file(3)`, `file:3` or `file:3:5`. The host compiler's columns are those of a file that nvcc generated.
fn location(place: &str) -> Option<Location> {
    let numbered =
        |(file, line): (&str, &str)| Some((file.to_owned(), line.split(',').next()?.parse().ok()?));
    let (file, line) = match place.strip_suffix(')') {
        Some(place) => numbered(place.rsplit_once('(')?)?,
        None => {
            let last = numbered(place.rsplit_once(':')?)?;
            last.0.rsplit_once(':').and_then(numbered).unwrap_or(last)
        }
    };
    Some(at(&file, line))
}

fn at(file: &str, line: u32) -> Location {
    // nvcc names its headers by way of its own folder.
    let file = file.replace("/bin/..//", "/").replace("/bin/../", "/");
    Location { line: Some(line), ..Location::file(file) }
}

fn entry(mut diagnostic: Diagnostic, body: &[&str]) -> Entry {
    let caret = body.iter().position(|line| line.trim() == "^").filter(|index| *index > 0);
    let echo = caret
        .map(|index| (body[index - 1].to_owned(), body[index].chars().take_while(|c| *c != '^').count()));
    let file = diagnostic.location.as_ref().and_then(|at| at.file.clone()).unwrap_or_default();
    if let Some((message, place)) = split_place(&diagnostic.message, &file) {
        diagnostic.related.push(Location { label: Some("declared here".into()), ..place });
        diagnostic.message = message;
    }
    for (index, line) in body.iter().enumerate() {
        let is_echo = caret.is_some_and(|caret| index == caret || index + 1 == caret);
        let line = line.trim();
        let is_gccs_echo = line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|');
        let line = line.trim_start_matches("detected during").trim_start_matches([':', ' ']);
        match split_place(line, &file) {
            _ if is_echo || is_gccs_echo || line.is_empty() => {}
            Some((label, place)) => diagnostic.related.push(Location { label: Some(label), ..place }),
            None => diagnostic.details.push(line.to_owned()),
        }
    }
    Entry { diagnostic, echo }
}

/// Takes `(declared at line 3 of f.h)` or `at line 3` out of a text. In a Python string the number would be wrong.
fn split_place(text: &str, own_file: &str) -> Option<(String, Location)> {
    let (before, rest, after) = match text.split_once(" (declared at line ") {
        Some((before, rest)) => {
            let (rest, after) = rest.strip_suffix(')').map(|rest| (rest, "")).or(rest.split_once(") "))?;
            (before, rest, after)
        }
        None => text
            .rsplit_once(" at line ")
            .filter(|(before, _)| before.ends_with('"'))
            .map(|(a, b)| (a, b, ""))?,
    };
    let (line, file) = rest.split_once(" of ").unwrap_or((rest, own_file));
    let place = at(file.trim().trim_matches('"'), line.trim().parse().ok()?);
    Some((format!("{before} {after}").trim_end().to_owned(), place))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(log: &str) -> Vec<String> {
        let brief = |Entry { diagnostic: d, .. }| {
            let places: Vec<String> = d.location.iter().chain(&d.related).map(ToString::to_string).collect();
            format!("{:?} {} [{}] {}", d.stage, d.severity, places.join("; "), d.message)
        };
        parse(log).into_iter().map(brief).collect()
    }

    #[test]
    fn reads_each_program_that_writes_to_a_log() {
        let log = "C:\\a (x86)\\k.cu(2): catastrophic error: cannot open source file \"cfloat\"\r\n  #include <cfloat>\r\n   ^\r\n\
            k.cu(4): fatal error C1083: Cannot open include file: 'a.h': No such file or directory\n\
            a: b/k.cu:1:10: fatal error: no.h: No such file or directory\n    1 | #include \"no.h\"\n      |   ^~~\n\
            ptxas /tmp/k.ptx, line 21; error   : Unknown symbol 'foo'\n\
            ptxas fatal   : Ptx assembly aborted due to errors\n\
            ptxas info    : Used 8 registers\n\
            nvcc fatal   : Cannot find compiler 'cl.exe' in PATH\n\
            ld.lld: error: undefined symbol: cuInit\n\
            collect2: error: ld returned 1 exit status\n\
            1 error detected in the compilation of \"k.cu\".";
        assert_eq!(
            read(log),
            [
                "Source error [C:\\a (x86)\\k.cu:2] cannot open source file \"cfloat\"",
                "Source error [k.cu:4] Cannot open include file: 'a.h': No such file or directory",
                "Source error [a: b/k.cu:1] no.h: No such file or directory",
                "Device error [] Unknown symbol 'foo'",
                "Options error [] Cannot find compiler 'cl.exe' in PATH",
                "Link error [] undefined reference to `cuInit'",
            ]
        );
    }

    #[test]
    fn places_in_the_text_become_locations() {
        let log = "f.h(1): error: \"x\" has already been declared (declared at line 7)\n  int x;\n      ^\n          \
            detected during instantiation of \"void f(T)\" at line 2 of k.cu\n";
        let places = "f.h:1; f.h:7, declared here; k.cu:2, instantiation of \"void f(T)\"";
        assert_eq!(read(log), [format!("Source error [{places}] \"x\" has already been declared")]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_log_gives_at_most_a_complaint_a_line(log in r"(k\.cu|\(1\)|: |error|ptxas |\n|  |\^|é| at line 3| of |:|\)|\x22)*") {
            prop_assert!(parse(&log).len() <= log.lines().count());
        }
    }
}
