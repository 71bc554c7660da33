//! Many threads, forks and kills: no deadlock, no crash, and no lost or false finding.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;

fn counts(report: &serde_json::Value, rule: &str) -> Vec<u64> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .filter(|finding| finding["rule"] == rule)
        .map(|finding| finding["count"].as_u64().unwrap())
        .collect()
}

#[test]
fn sixteen_threads_make_a_million_calls_while_another_forks() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.json");
    let mut child = run(&["--format=json", "-o", path.to_str().unwrap(), "./stress", "3300", "fork"])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_until(|| child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
    let report = read_json(&path);
    assert_eq!(counts(&report, "invalid-free"), [16]);
    assert_eq!(counts(&report, "use-after-fork"), [1; 40]);
    assert_eq!(report["findings"].as_array().unwrap().len(), 41, "{report:#}");
    assert_eq!(report["processes"][0]["launches"], 16 * 3300 * 4);
}

#[test]
fn findings_survive_a_kill_at_any_moment() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.json");
    for seed in 0..12u64 {
        let mut command = run(&[
            "--format=json",
            "-o",
            path.to_str().unwrap(),
            "sh",
            "-c",
            "echo $$; exec ./stress 9999999",
        ]);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        // Every third kill comes while the program is still starting.
        let (pid, ready) = (lines.next().unwrap(), seed % 3 != 0 && lines.next().is_some());
        std::thread::sleep(Duration::from_micros(seed.wrapping_mul(0x9e37_79b9) % 20_000));
        kill("KILL", pid);
        assert_eq!(child.wait().unwrap().code(), None);
        let report = read_json(&path);
        let (found, all) = (counts(&report, "invalid-free"), report["findings"].as_array().unwrap().len());
        assert!(found == [16] || !ready, "{report:#}");
        assert!(all == found.len() + counts(&report, "unchecked").len() && all <= 1, "{report:#}");
    }
}
