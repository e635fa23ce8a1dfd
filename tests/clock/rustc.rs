//! The installed rustc, which profiles itself by the clock.

use std::process::Command;

use support::Test;
use support::folder::Run;
use support::needs::Need;

use crate::rig::{Rig, TRANSLATED};

const SOURCE: &str = "pub fn shout(words: &[&str]) -> String {
    words.iter().map(|word| word.to_uppercase()).collect()
}";

pub fn tests() -> Vec<Test> {
    let tests = [
        Test::ignorable(
            "a_check_repeats_and_shows_instructions",
            a_check_repeats_and_shows_instructions,
        ),
        Test::ignorable(
            "a_build_counts_the_threads_of_llvm",
            a_build_counts_the_threads_of_llvm,
        ),
    ];
    let needing = |test: Test| test.needing(Need::Translator).needing(Need::Simulator);
    tests.into_iter().map(needing).collect()
}

/// Leaves a profile named `NAME.mm_profdata`.
fn profile(rig: &Rig, options: &str, name: &str) -> Result<(), String> {
    rig.0.write("shout.rs", SOURCE);
    let sysroot = Command::new("rustc").arg("--print=sysroot").output();
    let sysroot = sysroot.map_err(|error| format!("cannot run rustc: {error}"))?;
    // The script takes the profile away before the command ends.
    let script = format!(
        "'{}/bin/rustc' --crate-type=lib -Zself-profile=made --out-dir=made {options} shout.rs &&
         cp made/*.mm_profdata $0.mm_profdata && rm -r made",
        String::from_utf8_lossy(&sysroot.stdout).trim(),
    );
    let mut command = rig.command(&format!(
        "pmcount run --clock {} --per-thread --fixed-random timeout 600 sh -c",
        TRANSLATED.event
    ));
    Run::of(command.args([&script, name]).env("RUSTC_BOOTSTRAP", "1")).exits(0);
    Ok(())
}

fn exact_share(rig: &Rig, one: &str, other: &str) -> f64 {
    let line = format!("pmcount aggregate --json {one}.mm_profdata {other}.mm_profdata");
    let aggregate = rig.run(&line).exits(0).json();
    let [exact, compared] =
        ["exact", "compared"].map(|it| aggregate["events"][0]["intervals"][it].as_f64().unwrap());
    assert!(compared > 5000.0, "{compared}");
    exact / compared
}

fn a_check_repeats_and_shows_instructions() -> Result<(), String> {
    // On a very busy machine a thread may not start within its head start, so one run may be odd.
    let (rig, names) = (Rig::new(), ["a", "b", "c"]);
    let mut shares = Vec::new();
    for (at, name) in names.iter().enumerate() {
        profile(&rig, "--emit=metadata", name)?;
        shares.extend(names[..at].iter().map(|it| exact_share(&rig, it, name)));
        if shares.iter().any(|it| *it >= 0.9998) {
            break;
        }
    }
    assert!(shares.iter().any(|it| *it >= 0.9998), "{shares:?}");

    rig.run("pmcount export --format measureme a.mm_profdata -o again.mm_profdata")
        .exits(0);
    for arguments in [
        "report a.mm_profdata",
        "report again.mm_profdata",
        "diff a.mm_profdata b.mm_profdata",
        "aggregate a.mm_profdata b.mm_profdata",
        "export --format svg a.mm_profdata -o -",
        "export --format chrome a.mm_profdata -o -",
    ] {
        let shown = rig
            .run(&format!("pmcount {arguments}"))
            .exits(0)
            .prints("instructions")
            .stdout;
        let is_time = |word: &str| ["wall-time", "ns", "µs", "ms"].contains(&word);
        assert_eq!(
            shown.split_whitespace().find(|it| is_time(it)),
            None,
            "{arguments}"
        );
    }
    Ok(())
}

fn a_build_counts_the_threads_of_llvm() -> Result<(), String> {
    let rig = Rig::new();
    profile(&rig, "-O -Ccodegen-units=4", "a")?;
    let mut profile = pmcount::profile::Profile::open(rig.0.path("a.mm_profdata")).unwrap();
    let event = &profile.events()[0];
    assert_eq!(
        (event.name(), event.unit()),
        (TRANSLATED.event, pmcount::Unit::Count)
    );
    let summary = profile.summary().unwrap();
    for label in ["typeck", "LLVM_module_optimize"] {
        let count = summary.get(label).unwrap().self_amounts()[0].value();
        assert!(count > Some(100_000), "{label}: {count:?}");
    }
    assert!(profile.threads().len() > 1);
    Ok(())
}
