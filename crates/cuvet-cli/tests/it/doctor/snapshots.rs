//! Stored snapshots. The files in `machines` stand for what users have kept: add to them, and never edit one.

use std::fs;

use serde_json::{Value, json};

use super::{Folder, Report, command, stored};
use crate::Outcome;

fn doctor(name: &str) -> Report {
    Report::of(&mut command("doctor --machine", &[&stored(name)]))
}

#[test]
fn a_container_has_the_device_nodes_but_not_the_libraries() {
    doctor("container-without-libraries").has("error[no-driver]", &["not mounted", "--gpus all", "error 35"]);
}

#[test]
fn a_wsl_container_lacks_a_library_of_the_windows_driver() {
    doctor("wsl-container").has("error[wsl-driver]", &["libnvdxgdmal", "Docker Desktop"]);
}

#[test]
fn nvcc_on_windows_has_no_cl_exe() {
    doctor("windows-without-msvc").has("warning[no-host-compiler]", &["cl.exe", "Visual Studio", "-ccbin"]);
}

#[test]
fn a_machine_that_cannot_run_anything_fails_the_check() {
    let ptx = ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry k() { ret; }\n";
    let folder = Folder::new();
    let paths = [&*stored("container-without-libraries"), &folder.write("k.ptx", ptx)];
    Report::of(&mut command("check --machine", &paths)).has("error[no-driver]", &[]);
}

#[test]
fn a_snapshot_reads_the_same_however_it_was_saved() {
    let clean = fs::read_to_string(stored("mixed-gpus")).unwrap();
    let mut later: Value = serde_json::from_str(&clean).unwrap();
    later["machine"]["power"] = json!({"watts": 350});
    later["machine"]["libcuda"]["loaded"]["kind"] = json!("from-the-future");
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; 4] = [
        format!("\u{feff}{clean}").into(),
        clean.replace('\n', "\r\n").into(),
        utf16,
        later.to_string().into(),
    ];
    let folder = Folder::new();
    for variant in variants {
        let report = Report::of(&mut command("doctor --machine", &[&folder.write("machine.json", variant)]));
        assert_eq!(report.json, doctor("mixed-gpus").json);
    }
}

#[test]
fn what_is_no_snapshot_is_refused_with_the_cause() {
    let folder = Folder::new();
    for (content, cause) in [
        ("", "not the output of `cuvet doctor --format json`"),
        ("System  linux x86_64", "not the output of"),
        (r#"{"schema": 1, "targets": []}"#, "`machine`"),
        (r#"{"schema": 2, "machine": {}}"#, "newer cuvet"),
        (r#"{"schema": 1, "machine": {"gpus": [{"arch": "big"}]}}"#, "not an architecture"),
        (&" ".repeat(17 << 20), "larger than 16 MiB"),
    ] {
        let outcome =
            Outcome::of(&mut command("doctor --machine", &[&folder.write("machine.json", content)]));
        assert!(
            outcome.stderr.contains(cause) && outcome.stderr.contains("machine.json"),
            "{}",
            outcome.stderr
        );
        assert_eq!(outcome.status, Some(2));
    }
}

#[test]
fn a_full_snapshot_of_the_first_version_loses_nothing() {
    fn holds(now: &Value, then: &Value) -> bool {
        match then {
            Value::Object(fields) => fields.iter().all(|(name, value)| holds(&now[name], value)),
            Value::Array(items) => items.iter().enumerate().all(|(index, item)| holds(&now[index], item)),
            _ => now == then,
        }
    }
    let then: Value = serde_json::from_slice(&fs::read(stored("healthy-h200")).unwrap()).unwrap();
    let now = doctor("healthy-h200");
    now.is_clean();
    assert!(
        ["machine", "libraries"].iter().all(|field| holds(&now.json[field], &then[field])),
        "{:#}",
        now.json
    );
}
