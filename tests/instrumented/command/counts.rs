//! The counts are exact, and name their functions.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use support::folder::Run;
use support::process::{allowed_cpus, pin_to};
use support::{Test, tests};

use super::maze;
use super::rig::{GUEST, Rig, SPIN};

pub fn tests() -> Vec<Test> {
    tests![
        a_program_with_a_child_and_a_thread_has_its_length,
        signals_add_their_handlers_and_nothing_else,
        a_real_program_has_the_steppers_count_in_every_run,
        random_branches_have_the_steppers_count,
        random_branches_have_it_on_one_cpu_too,
        threads_children_and_what_they_execute_are_counted,
        a_command_that_dies_has_its_count_until_then,
        a_portable_run_sees_one_cpu,
        a_portable_count_ignores_the_values_of_variables,
        perl_repeats_in_a_portable_run,
        the_gate_names_the_function_that_grew,
        a_cost_that_comes_in_some_runs_is_gated,
        other_events_are_not_mixed_in,
    ]
}

fn a_program_with_a_child_and_a_thread_has_its_length() {
    let rig = Rig::new();
    let source = ("family.s", include_str!("../../simulated/cli/family.s"));
    rig.build("family", source, "-nostdlib -static");
    // Each of the three has 2,004 instructions after it is born, 1,001 of them branches.
    assert_eq!(
        rig.count("", "./family").assert_whole().totals(),
        [3 * 2004 + 11 + 2, 3 * 1001 + 4 + 1]
    );
}

fn signals_add_their_handlers_and_nothing_else() {
    const STRETCHES: u64 = 1000;
    const ROUNDS: u64 = 10_000 * STRETCHES;
    let rig = Rig::new();
    for linking in ["-static", "-static-pie"] {
        let source = ("interrupted.s", include_str!("interrupted.s"));
        rig.build("interrupted", source, &format!("-nostdlib {linking}"));
        let counted = rig.count("", "./interrupted").assert_whole();
        let signals = u64::from_ne_bytes(counted.stdout[..].try_into().unwrap());
        assert!(counted.status.success() && signals > 10, "{signals}");
        let expected = [
            25 + 7 * STRETCHES + 31 * ROUNDS / 2 + 10 * signals,
            4 + 2 * STRETCHES + 8 * ROUNDS + 2 * signals,
        ];
        assert_eq!(counted.totals(), expected);
    }
}

fn a_real_program_has_the_steppers_count_in_every_run() {
    let rig = Rig::new();
    rig.0.write("text", "to be or not to be\n".repeat(20));
    let command = "/bin/gzip -cn text";
    let (_, stepped) = rig.step(command);
    let counted = rig.count("--repeat 3", command).assert_whole();
    let event = &counted.summary.events()[0];
    assert_eq!(
        [event.min(), event.max()].map(|it| it.unwrap().as_u64()),
        [Some(stepped); 2]
    );
}

fn random_branches_have_the_steppers_count() {
    check_mazes([(1, "-static"), (2, "-static-pie")]);
}

/// There every request is a stop, and most copies are made on a guess.
fn random_branches_have_it_on_one_cpu_too() {
    pin_to(allowed_cpus()[0]);
    check_mazes([(3, "-static"), (4, "-static-pie")]);
}

fn check_mazes(mazes: [(u64, &str); 2]) {
    let rig = Rig::new();
    for (seed, linking) in mazes {
        rig.build(
            "maze",
            ("maze.s", &maze::source(seed)),
            &format!("-nostdlib {linking}"),
        );
        let (printed, stepped) = rig.step("./maze");
        let probes = "-e cycles-modelled";
        for (options, line) in [
            ("", "./maze"),
            ("", "./maze with-timer"),
            (probes, "./maze with-timer"),
        ] {
            let counted = rig.count(options, line).assert_whole();
            let (checksum, signals) = counted.stdout.split_at(8);
            let signals = u64::from_ne_bytes(signals.try_into().unwrap());
            assert_eq!(checksum, &printed[..8], "seed {seed}: {line}");
            assert_eq!(signals > 0, line != "./maze");
            assert_eq!(
                counted.totals()[0],
                stepped + maze::PER_SIGNAL * signals,
                "seed {seed}: {line}"
            );
        }
    }
}

fn threads_children_and_what_they_execute_are_counted() {
    let counted = Rig::with_guest("")
        .count("", "./guest family")
        .assert_whole();
    assert_eq!(counted.in_function("spin") / SPIN, 11);
    assert!(counted.in_function("spin") % SPIN < 50 && counted.in_function("main") > 0);
}

fn a_command_that_dies_has_its_count_until_then() {
    let rig = Rig::with_guest("");
    for (program, signal) in [("killed", libc::SIGKILL), ("crashes", libc::SIGSEGV)] {
        let counted = rig.count("", &format!("./guest {program}"));
        assert_eq!(
            (counted.status.signal(), counted.summary.failed_runs()),
            (Some(signal), 1)
        );
        assert!((SPIN..SPIN + 5).contains(&counted.in_function("spin")));
        assert!(counted.stderr.contains(&format!("signal: {signal}")));
    }
}

fn a_portable_run_sees_one_cpu() {
    let rig = Rig::with_guest("");
    let [first, second] = [(); 2].map(|()| rig.count("--portable", "./guest cpu").assert_whole());
    let (seen, name) = match is_x86_feature_detected!("avx2") {
        true => (b"306c3, avx 1, sse4.2 1\n", "x86-64-v3"),
        false => (b"106a5, avx 0, sse4.2 1\n", "x86-64-v2"),
    };
    assert_eq!(first.stdout, seen);
    let saved = fs::read_to_string(rig.0.path("results.json")).unwrap();
    rig.0.write("other.json", saved.replace(name, "x86-64-v9"));
    Run::of(&mut rig.command("pmcount diff results.json other.json --strict"))
        .exits(1)
        .notes(&format!("fixed CPU: {name}, then x86-64-v9"));
    rig.build("demanding", GUEST, &format!("-march={name} -Wl,-z,{name}"));
    assert_eq!(rig.count("--portable", "./demanding cpu").stdout, seen);
    assert_eq!(first.totals(), second.totals());
    assert!(first.summary.notes().is_empty(), "{}", first.stderr);
    rig.count_as_native("./guest cpu");
}

fn a_portable_count_ignores_the_values_of_variables() {
    let rig = Rig::new();
    let stat = "pmcount stat -e instructions-translated:u --portable";
    // An outer run sets glibc's tunables, which the loader then reads.
    for outer in ["", "pmcount run --portable --"] {
        for (file, name, bytes) in [("short", "A", 1), ("long", "A", 3000), ("more", "B", 1)] {
            let mut command = rig.command(&format!("{outer} {stat} -o {file} -- true"));
            Run::of(command.env("A", "secret").env(name, "z".repeat(bytes))).exits(0);
        }
        let diff = |files| {
            Run::of(&mut rig.command(&format!("pmcount diff --strict --by-function {files}")))
                .exits(0)
        };
        assert!(
            !diff("short long")
                .prints("1 of 1 unchanged")
                .stderr
                .contains("variables")
        );
        assert!(
            !fs::read_to_string(rig.0.path("more"))
                .unwrap()
                .contains("secret")
        );
        if outer.is_empty() {
            diff("short more").notes("environment variables, then");
        }
    }
}

fn perl_repeats_in_a_portable_run() {
    let rig = Rig::new();
    let counted = rig.count("--portable -r 3", "perl -e %h=map{$_,rand}1..300");
    let event = &counted.summary.events()[0];
    assert!(
        counted.status.success() && event.min() == event.max(),
        "{event:?}"
    );
}

fn the_gate_names_the_function_that_grew() {
    let rig = Rig::new();
    for (results, rounds) in [("old.json", "1000000"), ("new.json", "1100000")] {
        rig.build("guest", (GUEST.0, &GUEST.1.replace("1000000", rounds)), "");
        Run::of(&mut rig.stat(&format!("-o {results}"), "./guest spin")).exits(0);
    }
    let gate = Run::of(&mut rig.command("pmcount diff old.json new.json --max-increase 1%"));
    let printed = format!("{}{}", gate.stdout, gate.stderr);
    assert!(gate.status != Some(0), "{printed}");
    let names_it = |line: &str| line.contains("spin") && line.contains("+200,000");
    assert!(printed.lines().any(names_it), "{printed}");
}

fn a_cost_that_comes_in_some_runs_is_gated() {
    let rig = Rig::new();
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        int main(int count, char **arguments) {
            FILE *log = fopen("log", "a");
            fputc('.', log);
            for (volatile long turns = ftell(log) % 4 ? 0 : atol(arguments[1]); turns > 0; turns--) {}
        }"#;
    rig.build("logs", ("logs.c", source), "-static");
    for (results, turns) in [("old.json", "100"), ("new.json", "900000")] {
        Run::of(&mut rig.stat(&format!("-r 4 -o {results}"), &format!("./logs {turns}"))).exits(0);
    }
    let gate = Run::of(&mut rig.command("pmcount diff old.json new.json --max-increase 1% --json"));
    let change = &gate.exits(3).json()["events"][0]["changes"][0];
    let functions = &change["rose_most"];
    assert_eq!(functions["list"][0]["name"], "main");
    let parts = functions["list"]
        .as_array()
        .unwrap()
        .iter()
        .chain([&functions["others"]]);
    let sum: f64 = parts.map(|it| it["new"].as_f64().unwrap()).sum();
    assert_eq!(Some(sum), change["new"]["value"].as_f64());
}

fn other_events_are_not_mixed_in() {
    let rig = Rig::new();
    Run::of(&mut rig.stat("-e wall-time", "touch ran"))
        .exits(1)
        .notes("would measure the translator");
    assert!(!rig.0.path("ran").exists());
}
