//! `pmcount list`. The codes that it prints are checked in `tests/simulated/cli/list.rs`.

use crate::common::Folder;

#[test]
fn each_event_is_countable_or_has_a_reason_that_the_text_gives_too() {
    let json = Folder::new().run(["list", "--json"]).exits(0).json();
    let [plain, all] = [&["list"][..], &["list", "--all"]].map(|it| Folder::new().run(it).exits(0));
    let events = json["events"].as_array().unwrap();
    assert!(events.len() > 50);
    for event in events {
        let name = event["name"].as_str().unwrap();
        assert_eq!(all.row(name)[1], event["kind"]);
        let is_shown = plain.stdout.contains(&format!("\n{name} "));
        assert_eq!(event["countable"], is_shown, "{name}");
        assert_eq!(event["reason"].is_null(), is_shown, "{name}");
        assert!(
            plain
                .stdout
                .contains(event["reason"].as_str().unwrap_or_default())
        );
    }
}

#[test]
fn a_pattern_picks_names_and_aliases_in_any_case() {
    for (pattern, name) in [("MINOR-*ts", "minor-faults"), ("duration_t", "wall-time")] {
        let json = Folder::new()
            .run(["list", "--json", pattern])
            .exits(0)
            .json();
        assert_eq!(json["events"].as_array().unwrap().len(), 1);
        assert_eq!(json["events"][0]["name"], name);
    }
}

#[test]
fn the_translated_events_are_countable_on_x86_64() {
    let json = Folder::new()
        .run(["list", "--json", "translated"])
        .exits(0)
        .json();
    let events = json["events"].as_array().unwrap();
    let names = events.iter().map(|event| &event["name"]);
    assert!(
        names.eq(&[
            "instructions",
            "branches",
            "loads",
            "stores",
            "syscalls",
            "allocations",
            "allocated-bytes"
        ]
        .map(|it| format!("{it}-translated"))),
        "{json}"
    );
    assert!(
        events
            .iter()
            .all(|event| event["countable"] == cfg!(linux_x86_64)),
        "{json}"
    );
}

#[test]
fn the_stepped_event_comes_with_its_cost() {
    Folder::new()
        .run(["list", "stepped"])
        .exits(0)
        .prints("10 µs an instruction");
}

#[test]
fn a_pattern_that_matches_nothing_is_an_error_with_a_hint() {
    let run = Folder::new()
        .run(["list", "cylces\x1b"])
        .exits(1)
        .notes("nearest name is `cycles`");
    assert!(!run.stderr.contains('\x1b'));
}
