//! Keeps the manual true.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuvet_testkit::{pip_packages, repository, succeed};

use crate::{Outcome, cuvet};

#[test]
fn the_rule_reference_is_current() {
    let mut page = "# Rules\n\nThis page is generated from the rules' own text, which `cuvet explain RULE` prints too. An `error` is proven \
                    wrong,\na `warning` likely wrong, and a `note` worth knowing. The severity here is the usual one; a finding's evidence\n\
                    can raise or lower it.\n\n| Rule | Severity | Finds |\n|---|---|---|\n"
        .to_owned();
    for rule in cuvet_rules::catalogue() {
        page += &format!(
            "| [`{0}`](#{0}) | {1} | {2} |\n",
            rule.name,
            rule.severity,
            rule.summary().replace('|', "\\|")
        );
    }
    for rule in cuvet_rules::catalogue() {
        page += &format!("\n## {}\n\n{}\n", rule.name, rule.manual());
    }
    expect_test::expect_file![repository().join("docs/rules.md")].assert_eq(&page);
}

fn pages() -> Vec<(PathBuf, String)> {
    let listing =
        |folder| fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let paths = ["", "docs", "docs/guides"]
        .into_iter()
        .flat_map(listing)
        .filter(|path| path.extension().is_some_and(|end| end == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// In a `console` block, `$ cuvet …` is run from the repository's root, and `...` stands for any lines.
#[test]
fn every_console_block_shows_what_the_command_prints() {
    let mut commands = 0;
    for (path, page) in pages() {
        let blocks =
            page.split("```console\n").skip(1).map(|rest| format!("\n{}", rest.split("```").next().unwrap()));
        for session in
            blocks.flat_map(|block| block.split("\n$ ").skip(1).map(str::to_owned).collect::<Vec<_>>())
        {
            let (command, shown) = session.split_once('\n').unwrap_or((&session, ""));
            let words = shlex::split(command).unwrap();
            let echo =
                Command::new("sh").args(["-c", &format!("printf '%s\\n' {command}")]).output().unwrap();
            assert_eq!(echo.stdout, (words.join("\n") + "\n").as_bytes(), "a shell alters `{command}`");
            assert_eq!(words[0], "cuvet", "{}", path.display());
            let outcome = Outcome::of(cuvet().args(&words[1..]).env_remove("COLUMNS"));
            let printed = outcome.stdout + &outcome.stderr;
            let [shown, lines] =
                [shown, &printed].map(|text| text.trim_end().lines().map(str::trim_end).collect::<Vec<_>>());
            assert!(shows(&shown, &lines), "{}: `{command}` prints\n{printed}", path.display());
            commands += 1;
        }
    }
    assert!(commands > 0);
}

fn shows(shown: &[&str], printed: &[&str]) -> bool {
    match shown.split_first() {
        Some((&"...", rest)) => (0..=printed.len()).any(|skipped| shows(rest, &printed[skipped..])),
        Some((line, rest)) => printed.first() == Some(line) && shows(rest, &printed[1..]),
        None => printed.is_empty(),
    }
}

#[test]
fn every_link_leads_somewhere() {
    for (path, page) in pages() {
        let prose = page.split('`').step_by(2);
        for target in
            prose.flat_map(|text| text.split("](").skip(1)).map(|rest| rest.split([')', '#']).next().unwrap())
        {
            let exists =
                target.contains("://") || path.parent().unwrap_or(Path::new("")).join(target).exists();
            assert!(exists, "{} links to {target}", path.display());
        }
    }
}

#[test]
fn reports_fit_the_json_schema() {
    let validator = pip_packages("json-schema", &["fastjsonschema==2.21.1"]);
    let script = "import fastjsonschema, json, sys; fastjsonschema.validate(*(json.load(open(path)) for path in sys.argv[1:]))";
    let report = tempfile::NamedTempFile::new().unwrap();
    for command in [
        "inspect samples --symbols",
        "inspect crates/cuvet-cli/tests/data/images missing",
        "check crates/cuvet-cli/tests/data/images --gpu H100,T4 --driver 580",
        "check samples --all-gpus",
        "doctor --machine samples/machine.json",
        "explain 209",
    ] {
        fs::write(&report, Outcome::of(cuvet().args(command.split(' ')).args(["--format", "json"])).stdout)
            .unwrap();
        let mut python = Command::new("python3");
        python.env("PYTHONPATH", &validator).args(["-c", script]);
        succeed(python.arg(repository().join("docs/schema.json")).arg(report.path()));
    }
}
