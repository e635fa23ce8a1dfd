//! `--fixed-random`, and the counts that it makes repeatable.

use std::collections::HashSet;
use std::io::Read;
use std::process::{Command, Stdio};

use support::folder::Run;
use support::process::{become_nobody, is_root};
use support::{Test, tests};

use super::programs::{run, steadied};

pub fn tests() -> Vec<Test> {
    tests![
        the_count_of_maps_repeats: X86 + Personality + SeccompFilters,
        the_count_of_a_static_program_repeats: X86 + Personality + SeccompFilters,
        each_thread_and_process_repeats_a_series_of_its_own: SeccompFilters,
        the_other_sources_repeat: SeccompFilters,
        files_open_as_they_do_alone: SeccompFilters,
        the_command_outlives_a_killed_pmcount: SeccompFilters,
        a_caller_that_retries_gets_new_bytes: SeccompFilters,
        the_vdso_gives_what_the_system_call_gives: SeccompFilters,
        bad_calls_fail_as_they_would: SeccompFilters,
        a_process_that_cannot_be_written_is_reported: SeccompFilters,
        descendants_outlive_the_command: SeccompFilters,
        an_inner_run_is_refused_and_still_fixed: SeccompFilters,
    ]
}

fn fixed(script: &str) -> Run {
    run("--fixed-random", script)
        .exits(0)
        .notes("fixed getrandom: applied")
        .notes("unsafe for keys")
}

/// How many different counts each of the example's two maps has over 20 runs.
fn different_counts(command: &[&str]) -> [usize; 2] {
    let run = |_| {
        Run::of(Command::new(command[0]).args(&command[1..]))
            .exits(0)
            .stdout
    };
    let outputs: Vec<String> = (0..20).map(run).collect();
    [0, 1].map(|map| {
        let counts = outputs.iter().map(|output| {
            let (_, count) = output.lines().nth(map).unwrap().split_once(": ").unwrap();
            count.replace(',', "").parse::<u64>().unwrap()
        });
        counts.collect::<HashSet<_>>().len()
    })
}

fn assert_steadied(maps: &str) {
    let plain = different_counts(&[maps]);
    assert!(plain[0] > 1 && plain[1] > 1, "{plain:?}");
    assert_eq!(
        different_counts(&["pmcount", "run", "--fixed-random", "--", maps]),
        [1, 1]
    );
}

fn the_count_of_maps_repeats() {
    assert_steadied("maps");
}

fn the_count_of_a_static_program_repeats() {
    // The dynamic loader would list the libraries, and not run the program.
    Run::of(Command::new("maps-static").env("LD_TRACE_LOADED_OBJECTS", "1")).prints("seeded");
    assert_steadied("maps-static");
}

/// The sorted lines of a script, which must be the same in several runs.
fn repeated_lines(script: &str) -> Vec<String> {
    let lines = || {
        let mut lines = Vec::from_iter(fixed(script).stdout.lines().map(str::to_owned));
        lines.sort();
        lines
    };
    let first = lines();
    (0..5).for_each(|_| assert_eq!(lines(), first));
    first
}

fn each_thread_and_process_repeats_a_series_of_its_own() {
    let lines = repeated_lines(
        "probe threads | sed s/^/a/ & true & probe order & (probe order &) | cat & \
         probe threads | sed s/^/b/; wait",
    );
    let orders = lines.iter().map(|line| line.split_once('[').unwrap().1);
    assert_eq!(orders.collect::<HashSet<_>>().len(), 2 * 16 + 2);
}

fn the_other_sources_repeat() {
    let sources = ["probe start", "mktemp -u"];
    let lines = repeated_lines(&[sources, sources].concat().join("; "));
    assert_eq!(
        HashSet::<&String>::from_iter(&lines).len(),
        2 * sources.len()
    );
    repeated_lines("perl -e 'print keys %{{map {$_, 1} 1..20}}'");
}

fn files_open_as_they_do_alone() {
    assert_eq!(fixed("probe opening").stdout, "0 failed, device: true\n");
}

fn the_command_outlives_a_killed_pmcount() {
    // The kill comes while calls are being answered.
    let script = "probe distinct & kill -9 $PPID; wait; probe threads | wc -l";
    let output = steadied("--fixed-random", script).output().unwrap();
    assert_eq!(output.stdout, b"500\n16\n", "{output:?}");
}

fn a_caller_that_retries_gets_new_bytes() {
    assert_eq!(fixed("probe distinct; probe long").stdout, "500\n131072\n");
    let folder = tempfile::tempdir().unwrap();
    let script = format!(
        "for i in 1 2 3 4 5; do mktemp -p {}; done",
        folder.path().display()
    );
    fixed(&script);
    assert_eq!(folder.path().read_dir().unwrap().count(), 5);
}

fn the_vdso_gives_what_the_system_call_gives() {
    assert_eq!(fixed("probe vdso").stdout, fixed("probe libc").stdout);
}

fn bad_calls_fail_as_they_would() {
    assert_eq!(fixed("probe invalid").stdout, "[-1, -1]\n");
}

fn a_process_that_cannot_be_written_is_reported() {
    if is_root() {
        become_nobody().unwrap();
    }
    fixed("probe undumpable").notes("warning: some getrandom calls were not fixed");
}

fn descendants_outlive_the_command() {
    // The descendant goes on when its input ends, which is after `run` has.
    let script = "exec 3<&0; (cat <&3; probe libc; probe libc) 2>&1 &";
    let mut command = steadied("--fixed-random", script);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let input = child.stdin.take();
    assert!(child.wait().unwrap().success());
    drop(input);
    let [mut printed, mut notes] = [String::new(), String::new()];
    child.stdout.unwrap().read_to_string(&mut printed).unwrap();
    child.stderr.unwrap().read_to_string(&mut notes).unwrap();
    let values: HashSet<&str> = printed
        .lines()
        .filter(|line| line.starts_with("[["))
        .collect();
    assert_eq!(values.len(), 2, "{printed}");
    assert!(notes.contains("left processes running"), "{notes}");
    assert!(!fixed("true").stderr.contains("left processes"));
}

fn an_inner_run_is_refused_and_still_fixed() {
    let nested = || {
        fixed("pmcount run --fixed-random -- probe order").notes("already has a seccomp listener")
    };
    assert_eq!(nested().stdout, nested().stdout);
}
