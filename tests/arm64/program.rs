//! The `pmcount` program on hardware events.

use std::process::Command;

use serde_json::Value;
use support::recording::Recording;
use support::span_accuracy::KnownSpans;
use support::{Test, tests};

use crate::limits::Setting;

pub fn tests() -> Vec<Test> {
    tests![
        report_shows_instructions: QemuGuest,
        stat_counts_a_command: QemuGuest,
        list_offers_what_the_pmu_has: QemuGuest,
        doctor_finds_the_pmu_exact: QemuGuest,
        doctor_says_how_to_allow_user_reads: QemuGuest + Root,
    ]
}

const PROGRAM: &str = env!("CARGO_BIN_EXE_pmcount");

fn json(arguments: &[&str]) -> Value {
    let output = Command::new(PROGRAM).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn item<'a>(list: &'a Value, key: &str, wanted: &str) -> &'a Value {
    let found = list
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item[key] == wanted);
    found.unwrap_or_else(|| panic!("no {wanted} in {list}"))
}

fn report_shows_instructions() {
    let recording = Recording::start("instructions,cycles");
    KnownSpans::new(&recording.profiler).record(&recording.profiler);
    recording.finish();
    let report = json(&["report", "--json", recording.path().to_str().unwrap()]);
    let leaf = &item(&report["spans"], "label", "leaf")["self"];
    assert!(
        leaf["instructions:u"].as_u64().unwrap().abs_diff(100) <= 6,
        "{leaf}"
    );
    assert!(leaf["cycles:u"].as_u64() > Some(200), "{leaf}");
}

fn stat_counts_a_command() {
    let command = [
        "--fixed-random",
        "--json",
        "-r",
        "3",
        "--",
        PROGRAM,
        "--version",
    ];
    let results = json(&[&["stat", "-e", "instructions,cycles"], &command[..]].concat());
    let [instructions, cycles] =
        ["instructions:u", "cycles:u"].map(|name| item(&results["events"], "name", name));
    assert!(
        instructions["min"].as_u64() > Some(10_000) && instructions["min"] == instructions["max"],
        "{results}"
    );
    assert_eq!(
        cycles["min"].as_u64(),
        instructions["min"].as_u64().map(|count| 2 * count)
    );
}

fn list_offers_what_the_pmu_has() {
    let output = Command::new(PROGRAM).arg("list").output().unwrap();
    let list = String::from_utf8(output.stdout).unwrap();
    assert!(
        list.contains("inst_retired")
            && list.contains("instructions:u")
            && !list.contains("branch-misses"),
        "{list}"
    );
}

fn doctor_finds_the_pmu_exact() {
    let report = json(&["doctor", "--json"]);
    assert_eq!(
        (
            &report["verdict"]["hardware_events"],
            &report["pmus"][0]["free_registers"]
        ),
        (&true.into(), &6.into())
    );
    let loops = item(&report["paths"], "path", "rdpmc")["loops"]
        .as_array()
        .unwrap();
    assert!(
        loops.len() >= 3 && loops.iter().all(|known| known["worst_error"] == 0),
        "{report}"
    );
}

fn doctor_says_how_to_allow_user_reads() {
    let _off = Setting::change("perf_user_access", "0");
    let findings = json(&["doctor", "--json"])["findings"].to_string();
    assert!(findings.contains("kernel.perf_user_access=1"), "{findings}");
}
