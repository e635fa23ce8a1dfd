//! Changes that only move code or data, each put through `pmcount bench --base`.

use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use crate::verdict;

const SUITE: &str = include_str!("../suite.rs");
const BENCHMARKS: &str = "// Benchmarks\n";
const SET_UP: &str = "// Set-up\n";

fn changes() -> Vec<(String, String)> {
    let before = |mark: &str, text: &str| SUITE.replacen(mark, &format!("{text}\n{mark}"), 1);
    let (head, benchmarks) = SUITE.split_once(BENCHMARKS).unwrap();
    let mut changes = vec![(
        "a comment".to_owned(),
        before(BENCHMARKS, &"// A comment.\n".repeat(200)),
    )];
    for turns in 1..4 {
        let mut functions = Vec::from_iter(benchmarks.split_inclusive("\n}\n"));
        functions.rotate_left(turns);
        changes.push((
            format!("{turns} functions moved"),
            head.to_owned() + &functions.concat(),
        ));
    }
    for bytes in [16, 80, 1000, 5000] {
        let assembly = format!("unsafe {{ std::arch::asm!(\".fill {bytes}, 1, 0x90\") }}");
        changes.push((
            format!("{bytes} bytes of other code"),
            before(SET_UP, &assembly),
        ));
    }
    for bytes in [7, 60, 700, 4200] {
        let path = format!("black_box(\"/{}/suite.rs\");", "a".repeat(bytes));
        changes.push((
            format!("a path {bytes} bytes longer"),
            before(SET_UP, &path),
        ));
    }
    for bytes in [8, 40, 200, 1000, 3000, 20_000, 100_000, 5_000_000] {
        let leak = format!("black_box(vec![1_u8; {bytes}].leak());");
        changes.push((
            format!("an allocation of {bytes} bytes"),
            before(SET_UP, &leak),
        ));
    }
    for bytes in [24, 2000] {
        let data =
            format!("static mut MORE: [u8; {bytes}] = [1; {bytes}]; black_box(&raw const MORE);");
        changes.push((format!("a static of {bytes} bytes"), before(SET_UP, &data)));
    }
    changes
}

fn run(command: &mut Command, folder: &Path) -> Output {
    let output = command
        .current_dir(folder)
        .env("RUSTC_BOOTSTRAP", "1")
        .output();
    output.unwrap_or_else(|error| panic!("{command:?}: {error}"))
}

/// The largest change of each event in any benchmark, as a percentage.
fn largest_changes(comparison: &serde_json::Value) -> Vec<f64> {
    let largest = |event: &serde_json::Value| {
        let rows = event["changes"].as_array().unwrap().iter();
        let percents = rows.map(|row| row["percent"].as_f64().unwrap());
        percents.max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap()
    };
    comparison["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(largest)
        .collect()
}

pub fn report() -> bool {
    let project = tempfile::tempdir().unwrap();
    let (root, suite) = (project.path(), project.path().join("benches/suite.rs"));
    fs::create_dir(root.join("benches")).unwrap();
    fs::write(
        root.join("Cargo.toml"),
        "[package]\nname = 'layout'\nedition = '2024'\n",
    )
    .unwrap();
    fs::write(root.join(".gitignore"), "target\n").unwrap();
    fs::write(&suite, SUITE).unwrap();
    let commit =
        "git init -q && git add . && git -c user.name=study -c user.email= commit -qm base";
    assert!(
        run(Command::new("sh").args(["-c", commit]), root)
            .status
            .success()
    );

    println!(
        "\n{:<32} largest change in %: instructions, cycles",
        "change"
    );
    let (changes, mut failures) = (changes(), 0);
    for (name, text) in &changes {
        fs::write(&suite, text).unwrap();
        let mut bench = Command::new(env::var_os("PMCOUNT").unwrap_or("pmcount".into()));
        bench.args(["bench", "--base", "HEAD", "--max-increase", "1%", "--json"]);
        let output = run(&mut bench, root);
        let comparison =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        let outcome = if output.status.success() {
            "passed"
        } else {
            "FAILED"
        };
        println!("{name:<32} {:+.2?} {outcome}", largest_changes(&comparison));
        failures += usize::from(!output.status.success());
    }
    println!(
        "{failures} of {} changes failed the gate: {}",
        changes.len(),
        verdict(failures == 0)
    );
    failures == 0
}
