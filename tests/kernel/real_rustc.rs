//! Profiles that the installed rustc writes.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use analyzeme::ProfilingData;
use pmcount::Unit;
use pmcount::profile::Profile;
use support::Test;
use support::folder::{Folder, Run};

const SOURCE: &str = "pub fn shout(words: &[&str]) -> String {
    words.iter().map(|word| word.to_uppercase()).collect()
}";
const NAME: &str = "rustc.mm_profdata";

pub fn tests() -> Vec<Test> {
    let test = |events: &'static str| {
        Test::ignorable(format!("agrees_with_analyzeme::{events}"), move || {
            self_profile(events).map(|folder| agrees(&folder, events))
        })
    };
    vec![
        test("default"),
        test("default,args"),
        test("default,query-cache-hit"),
    ]
}

fn run(folder: &Folder, arguments: &[&str]) -> Run {
    let mut program = Command::new(env!("CARGO_BIN_EXE_pmcount"));
    Run::of(program.current_dir(folder.path("")).args(arguments))
}

fn self_profile(events: &str) -> Result<Folder, String> {
    let folder = Folder::with("shout.rs", SOURCE);
    let rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .current_dir(folder.path(""))
        .env("RUSTC_BOOTSTRAP", "1")
        .args([
            "-O",
            "--crate-type=lib",
            "-Cincremental=cache",
            "-Zself-profile=made",
            "shout.rs",
        ])
        .arg(format!("-Zself-profile-events={events}"))
        .output()
        .map_err(|error| format!("cannot run rustc: {error}"))?;
    let made = (folder.path("made").read_dir().ok())
        .and_then(|mut files| files.next()?.ok())
        .filter(|_| rustc.status.success())
        .ok_or_else(|| {
            format!(
                "rustc made no profile: {:?}",
                String::from_utf8_lossy(&rustc.stderr)
            )
        })?;
    let bytes = std::fs::read(made.path()).unwrap();
    folder.write(NAME, &bytes);
    match ProfilingData::from_paged_buffer(bytes, None) {
        Err(error) if error.to_string().contains("too new") => Err(format!("analyzeme: {error}")),
        _ => Ok(folder),
    }
}

fn analyzeme_self_times(path: &Path) -> BTreeMap<String, u64> {
    let queries = ProfilingData::new(path)
        .unwrap()
        .perform_analysis()
        .query_data;
    (queries.into_iter())
        .map(|query| (query.label, query.self_time.as_nanos() as u64))
        .filter(|(_, nanos)| *nanos > 0)
        .collect()
}

fn agrees(folder: &Folder, events: &str) {
    let expected = analyzeme_self_times(&folder.path(NAME));
    assert!(expected.len() > 100 && expected.contains_key("typeck"));

    let analysis = ProfilingData::new(&folder.path(NAME))
        .unwrap()
        .perform_analysis();
    let typeck = analysis
        .query_data
        .iter()
        .find(|query| query.label == "typeck");
    let expected_calls = typeck.unwrap().invocation_count as u64;

    let mut profile = Profile::open(folder.path(NAME)).unwrap();
    let event = &profile.events()[0];
    assert_eq!(
        (event.name(), event.unit()),
        ("wall-time", Unit::Nanoseconds)
    );
    let summary = profile.summary().unwrap();
    let ours: BTreeMap<_, _> = (summary.labels().iter())
        .map(|label| {
            (
                label.label().to_owned(),
                label.self_amounts()[0].value().unwrap(),
            )
        })
        .filter(|(_, nanos)| *nanos > 0)
        .collect();
    assert_eq!(ours, expected);
    for query in &analysis.query_data {
        let hits = summary.get(&query.label).map(|label| label.hits());
        assert_eq!(
            hits,
            Some(query.number_of_cache_hits as u64),
            "{}",
            query.label
        );
    }
    let has_hits = summary.labels().iter().any(|label| label.hits() > 0);
    assert!(has_hits || !events.ends_with("hit"));
    assert_eq!(summary.get("typeck").unwrap().calls(), expected_calls);
    assert_eq!(run(folder, &["report", NAME]).exits(0).stderr, "");
    assert!(profile.threads().len() > 1, "LLVM has threads of its own");

    let export = |format, out| -> Run {
        run(folder, &["export", "--format", format, NAME, "-o", out]).exits(0)
    };
    assert_eq!(export("measureme", "again.mm_profdata").stderr, "");
    assert_eq!(analyzeme_self_times(&folder.path("again")), expected);
    export("svg", "-").prints("<title>typeck (");
    let trace = export("chrome", "-").json();
    let has_key = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .any(|entry| {
            entry["name"] == "typeck"
                && entry["args"]["argument"]
                    .as_str()
                    .is_some_and(|key| key.contains("shout"))
        });
    assert_eq!(has_key, events.ends_with("args"));
}
