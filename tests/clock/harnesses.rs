//! Benchmark harnesses, as they are published. Each times the loop of 2,000 instructions in `suites/`.

use std::fs;
use std::process::Command;

use support::Test;
use support::folder::Run;
use support::needs::Need;

use crate::rig::{Rig, TRANSLATED};

const SUITES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clock/suites");

/// An error says why the test cannot run here.
type Body = fn() -> Result<(), String>;

pub fn tests() -> Vec<Test> {
    let bodies: [(&str, Body); 6] = [
        ("criterion", criterion),
        ("divan", divan),
        ("libtest", libtest),
        ("google_benchmark", google_benchmark),
        ("go_test", go_test),
        ("python_timeit", python_timeit),
    ];
    let test = |(name, body)| Test::ignorable(name, body).needing(Need::Translator);
    (bodies
        .into_iter()
        .map(|it| test(it).needing(Need::Simulator)))
    .collect()
}

/// Runs a command twice. In what it prints, the first number after `before` is the time of the
/// loop, in units of `nanoseconds`.
#[track_caller]
fn check(rig: &Rig, command: &str, before: &str, nanoseconds: f64) -> Result<(), String> {
    let figure = || {
        let line = format!(
            "timeout 600 {} run --clock {} --fixed-random {command}",
            env!("CARGO_BIN_EXE_pmcount"),
            TRANSLATED.event
        );
        let home = tempfile::tempdir().unwrap();
        let run = Run::of(rig.command(&line).env("CRITERION_HOME", home.path())).exits(0);
        let (_, rest) = run.stdout.split_once(before).expect(&run.stdout);
        let mut numbers = rest
            .split([' ', '\t', '\n', '['])
            .map(|it| it.replace(',', "").parse::<f64>());
        numbers.find_map(Result::ok).expect(&run.stdout) * nanoseconds
    };
    let figures = [figure(), figure()];
    // Go calls the loop as a function, and divan takes off an estimate of its own cost.
    assert!(
        figures[0] == figures[1] && (1998.0..2016.0).contains(&figures[0].round()),
        "{figures:?}"
    );
    Ok(())
}

fn build_with_cargo(name: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "bench",
        "--no-run",
        "--locked",
        "--offline",
        "--message-format=json",
        "--bench",
        name,
    ]);
    cargo.current_dir(SUITES).env("RUSTC_BOOTSTRAP", "1");
    let built = Run::of(cargo.env(
        "CARGO_TARGET_DIR",
        concat!(env!("CARGO_TARGET_TMPDIR"), "/clock"),
    ))
    .exits(0);
    let messages = built
        .stdout
        .lines()
        .map(serde_json::from_str::<serde_json::Value>);
    let mut executables =
        messages.filter_map(|it| Some(it.ok()?["executable"].as_str()?.to_owned()));
    executables.next_back().unwrap()
}

/// A folder with these files of `suites/`, in which the command `trial` succeeds.
fn rig_with(files: &[&str], trial: &str, missing: &str) -> Result<Rig, String> {
    let rig = Rig::new();
    for file in files {
        fs::copy(format!("{SUITES}/{file}"), rig.0.path(file)).unwrap();
    }
    let is_there = Command::new("sh")
        .args(["-c", trial])
        .output()
        .unwrap()
        .status
        .success();
    is_there.then_some(rig).ok_or(format!("needs {missing}"))
}

fn criterion() -> Result<(), String> {
    let options = "--bench --noplot --warm-up-time 0.05 --measurement-time 0.5 --nresamples 1001";
    let command = format!("{} {options}", build_with_cargo("criterion"));
    check(&Rig::new(), &command, "time:", 1000.0)
}

fn divan() -> Result<(), String> {
    let command = format!("{} --bench", build_with_cargo("divan"));
    check(&Rig::new(), &command, "spin", 1000.0)
}

fn libtest() -> Result<(), String> {
    let command = format!("{} --bench", build_with_cargo("libtest"));
    check(&Rig::new(), &command, "bench:", 1.0)
}

fn google_benchmark() -> Result<(), String> {
    let trial = "c++ -E -x c++ -include benchmark/benchmark.h /dev/null";
    let rig = rig_with(&["google.cc"], trial, "Google Benchmark")?;
    rig.run("c++ -O2 google.cc -o google -lbenchmark -pthread")
        .exits(0);
    check(&rig, "./google", "spin", 1.0)
}

fn go_test() -> Result<(), String> {
    let rig = rig_with(&["spin_test.go", "spin_amd64.s"], "go version", "Go")?;
    rig.0.write("go.mod", "module spin\n");
    rig.0.write("spin.go", "package spin\n");
    // Go ignores a module that is the folder for temporary files.
    let mut build = rig.command("go test -c -vet=off -o spin.test");
    Run::of(build.env_remove("TMPDIR")).exits(0);
    // The runtime's own threads add a fraction of an instruction, which Go rounds away.
    check(
        &rig,
        "./spin.test -test.bench . -test.cpu 1 -test.benchtime 500000x",
        "500000",
        1.0,
    )
}

fn python_timeit() -> Result<(), String> {
    let rig = rig_with(&["spin.py"], "python3 -c 'import ctypes'", "Python")?;
    check(&rig, "python3 spin.py", "spin", 1.0)
}
