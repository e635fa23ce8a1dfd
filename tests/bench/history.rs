//! Ranges of commits, and `git bisect`.

use std::fs;

use serde_json::Value;
use support::Test;

use crate::project::{LIBRARY, Project, trials};

const PAGE: &str = include_str!("../../docs/suites.md");

pub fn tests() -> Vec<Test> {
    trials![
        a_range_names_the_slow_commit_and_is_counted_once,
        the_manuals_bisection_skips_a_commit_that_does_not_build,
    ]
}

/// The commits are tagged `good`, `broken`, `mended`, `slow` and `last`.
fn project_with_a_slowdown() -> Project {
    let project = Project::new();
    let tag = |name: &str| drop(project.shell(&format!("git tag {name}")).exits(0));
    tag("good");
    for (name, library) in [("broken", "?"), ("mended", LIBRARY)] {
        project.write("src/lib.rs", library);
        project.commit();
        tag(name);
    }
    project.slow_down();
    project.commit();
    tag("slow");
    project.write("notes.txt", "");
    project.commit();
    tag("last");
    project
}

fn hash_of(project: &Project, tag: &str) -> String {
    project
        .shell(&format!("git rev-parse {tag}"))
        .stdout
        .trim()
        .to_owned()
}

fn a_range_names_the_slow_commit_and_is_counted_once() {
    let project = project_with_a_slowdown();
    project.write(
        "src/lib.rs",
        "The working tree does not build, and has no lock file.",
    );
    let (before, slow) = (project.state(), hash_of(&project, "slow"));
    let gate = |range, more: &[&str]| {
        project.bench(&[&["pack", "--max-increase=1%", "--commits", range], more].concat())
    };

    let run = gate("good..", &["--html=../page.html", "-o../all.json"]).exits(3);
    let run = run.prints(&format!(
        "Failed: a figure rose by more than 1% at {}.",
        &slow[..7]
    ));
    run.prints("skipped: it does not build")
        .prints("as u32 * 3");
    let page = fs::read_to_string(project.outside.path("page.html")).unwrap();
    assert!(page.contains("as u32 * 3") && page.contains("\"plot\""));
    let saved: Value =
        serde_json::from_slice(&fs::read(project.outside.path("all.json")).unwrap()).unwrap();
    assert_eq!(
        [&saved[2]["origin"]["commit"], &saved[2]["origin"]["tree"]],
        [&*slow, "clean"]
    );
    let depths = saved
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["origin"]["ancestors"].as_u64());
    assert!(depths.eq([0, 2, 3, 4].map(Some)) && saved[0]["origin"]["subject"] == "change");
    assert_eq!(project.state(), before);

    gate("good..mended", &[]).exits(0).prints("Passed");
    gate("good..broken", &[])
        .exits(1)
        .notes("comes last and does not build");
    let builds = "ls -l --full-time target/pmcount/*/owners.json";
    let built = project.shell(builds).exits(0).stdout;
    gate("mended..last", &[]).exits(3);
    assert_eq!(project.shell(builds).stdout, built);

    project.write("src/lib.rs", LIBRARY);
    project.bench(&["pack", "-o../now.json"]).exits(0);
    let now: Value =
        serde_json::from_slice(&fs::read(project.outside.path("now.json")).unwrap()).unwrap();
    assert_eq!(now[0]["origin"]["commit"], hash_of(&project, "last"));
    assert_eq!(now[0]["origin"]["tree"], "dirty");
    assert_eq!(
        now[0]["events"][0]["average"],
        saved[0]["events"][0]["average"]
    );
}

fn the_manuals_bisection_skips_a_commit_that_does_not_build() {
    let project = project_with_a_slowdown();
    let line = PAGE
        .lines()
        .find(|it| it.starts_with("git bisect run"))
        .unwrap();
    let line = line.replace("pmcount", env!("CARGO_BIN_EXE_pmcount"));
    let bisect = |line: &str| {
        project.shell(&format!(
            "git bisect start last good && git checkout -q broken && {line}"
        ))
    };

    let run = bisect(&(line.replace("v1.0", "good") + " pack")).exits(0);
    let run = run.notes("exiting with 125");
    run.prints(&format!(
        "{} is the first bad commit",
        hash_of(&project, "slow")
    ));
    for (mistake, words) in [
        ("HEAD~1", "moves with each step"),
        ("nowhere", "no commit"),
        ("good --nothing", "--nothing"),
    ] {
        bisect(&line.replace("v1.0", mistake))
            .notes(words)
            .notes("exit code 128");
    }
}
