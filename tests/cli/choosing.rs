//! Benchmarks, folders and events are given in the same way to every subcommand.

use serde_json::{Value, json};

use crate::common::{Folder, Run};
use crate::saved::with_functions;

const NAMES: [&str; 3] = ["parse", "parse/large", "sort"];
const EVENTS: [&str; 3] = ["branches:u", "cpu/event=1,umask=2/u", "instructions:u"];
const COMMANDS: [&[&str]; 5] = [
    &["report", "results", "--json"],
    &["diff", "results", "results", "--json"],
    &["export", "results", "-f", "bencher"],
    &["export", "results", "-f", "html"],
    &["export", "results", "-f", "html", "--baseline", "results"],
];

/// Runs each command on a folder that has a file for each benchmark.
fn each_command(options: &[&str], check: impl Fn(Run)) {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("results")).unwrap();
    for (at, name) in NAMES.iter().enumerate() {
        let mut result = with_functions(name, &[("main", 10)]);
        let event = |name| json!({"name": name, "unit": "count", "min": 1, "median": 1, "max": 1});
        result["events"] = Value::from_iter(EVENTS.map(event));
        folder.write(&format!("results/{at}.json"), result.to_string());
    }
    (COMMANDS.iter()).for_each(|command| check(folder.run([command, options].concat())));
}

fn shown<'a>(run: &Run, names: [&'a str; 3]) -> Vec<&'a str> {
    // The page's script has words of its own.
    let data = run.stdout.split("\"use strict\"").next().unwrap();
    (names
        .into_iter()
        .filter(|it| data.contains(&format!("\"{it}\""))))
    .collect()
}

#[test]
fn benchmarks_are_chosen_alike() {
    for (options, expected) in [
        (&[][..], &NAMES[..]),
        (&["-b", "ars"], &["parse", "parse/large"]),
        (&["-b", "parse"], &["parse"]),
        (
            &["--benchmark", "p*e/l", "-b", "sort"],
            &["parse/large", "sort"],
        ),
        (&["--skip", "large"], &["parse", "sort"]),
    ] {
        each_command(options, |run| {
            assert_eq!(shown(&run.exits(0), NAMES), expected, "{options:?}")
        });
    }
    each_command(&["-b", "sort", "-b", "prase"], |run| {
        run.exits(1)
            .notes("`prase` matches none of the 3 benchmarks");
    });
    each_command(&["--skip", "*"], |run| {
        drop(run.exits(1).notes("leaves none"))
    });
}

#[test]
fn events_are_listed_alike() {
    for options in [
        &["-e", "branches, cpu/event=1,umask=2/u"][..],
        &["--event", "cpu/event=1,umask=2/u", "-e", "BRANCHES:u"],
    ] {
        each_command(options, |run| {
            assert_eq!(shown(&run.exits(0), EVENTS), EVENTS[..2])
        });
    }
    each_command(&["-e", "branches,cycles"], |run| {
        drop(run.exits(1).notes("has no event"))
    });
}
