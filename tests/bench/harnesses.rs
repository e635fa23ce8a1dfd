//! Each harness, on the loops of known length in `suites/`.

use std::path::Path;

use pmcount::bench::Summary;
use support::Test;
use support::folder::{Folder, Run};

use crate::project::{bench_in, trials};

/// A harness's loop and the call of the work add a few instructions to an iteration.
const OVERHEAD: f64 = 30.0;

pub fn tests() -> Vec<Test> {
    let sweep = trials![
        every_version_of_criterion_is_counted,
        an_old_divan_is_counted,
        the_forks_of_codspeed_are_counted
    ];
    let is_left_out = std::env::var_os("PMCOUNT_TEST_SWEEP").is_none();
    let sweep = sweep.into_iter().map(|it| {
        it.under("sweep")
            .ignored_if(is_left_out, "tests/bench/sweep runs it")
    });
    let sample = trials![
        criterion_is_counted,
        the_adapter_is_counted,
        divan_is_counted,
        libtest_is_counted,
        bencher_is_counted,
        a_benchmarks_own_reads_of_the_clock_mislead_nothing,
        an_unclear_benchmark_gets_a_reason_and_no_figure,
        a_panic_in_a_groups_set_up_fails_and_says_what_is_lost,
        pools_threads_and_children_are_counted,
    ];
    sample.into_iter().chain(sweep).collect()
}

/// Tests choose by target, and not by package. Cargo then gives the dependencies the same features
/// for all, and builds them once.
fn count(workspace: &str, arguments: &[&str]) -> (Run, Vec<Summary>) {
    count_with(workspace, arguments, None)
}

fn count_with(workspace: &str, arguments: &[&str], variable: Option<&str>) -> (Run, Vec<Summary>) {
    let suites = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/bench/suites");
    let folder = Folder::with("results.json", "[]");
    let mut bench = bench_in(&suites.join(workspace), arguments);
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("suites");
    bench
        .envs(variable.map(|name| (name, "1")))
        .env("CARGO_TARGET_DIR", &target)
        .env("CRITERION_HOME", folder.path("baselines"));
    let run = Run::of(bench.arg("-o").arg(folder.path("results.json")));
    assert!(!folder.path("baselines").exists() && !target.join("criterion").exists());
    let results = std::fs::read(folder.path("results.json")).unwrap();
    (run, serde_json::from_slice(&results).unwrap())
}

/// By how much a result exceeds the number at the end of its name.
fn excess(result: &Summary, known: Option<f64>) -> f64 {
    let in_name = || {
        result
            .name()
            .rsplit(|it: char| !it.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    let (event, functions) = (&result.events()[0], result.events()[0].functions().unwrap());
    let mean = event.mean().unwrap().as_f64();
    assert_eq!(
        functions.total() as f64 / functions.iterations() as f64,
        mean
    );
    assert!(
        functions.all()[0].name().ends_with("work::spin"),
        "{functions}"
    );
    mean - known.or_else(in_name).unwrap()
}

#[track_caller]
fn assert_counts(workspace: &str, arguments: &[&str], benchmarks: usize) {
    let (run, results) = count(workspace, arguments);
    let run = run.exits(0);
    assert_eq!(results.len(), benchmarks, "{run:#?}");
    assert_eq!(run.stdout.lines().count(), 1 + benchmarks, "{run:#?}");
    assert!(
        !run.stderr.contains("warning") && !run.stdout.contains('±'),
        "{run:#?}"
    );
    for result in &results {
        let allowed = if result.name().contains("inside") {
            1000.0
        } else {
            OVERHEAD
        };
        assert!(
            (0.0..allowed).contains(&excess(result, None)),
            "{}: {run:#?}",
            result.name()
        );
    }
}

fn criterion_is_counted() {
    assert_counts(".", &["--bench=criterion"], 6);
}

fn every_version_of_criterion_is_counted() {
    assert_counts(".", &["--workspace", "--bench=criterion"], 6 * 6);
}

fn an_old_divan_is_counted() {
    assert_counts("old-divan", &[], 4);
}

fn the_forks_of_codspeed_are_counted() {
    assert_counts("codspeed", &[], 6 + 4);
}

fn the_adapter_is_counted() {
    assert_counts(".", &["--bench=adapter"], 3);
}

fn divan_is_counted() {
    assert_counts(".", &["--bench=divan"], 4);
}

fn libtest_is_counted() {
    assert_counts(".", &["--bench=libtest"], 3);
}

fn bencher_is_counted() {
    assert_counts(".", &["--bench=bencher"], 3);
}

fn unusual(target: &str, more: &[&str]) -> (Run, Vec<Summary>) {
    count(".", &[&["--bench", target], more].concat())
}

fn a_benchmarks_own_reads_of_the_clock_mislead_nothing() {
    let (run, results) = unusual("unusual", &["--skip", "unclear"]);
    let run = run.exits(0);
    assert_eq!(results.len(), 12, "{run:#?}");
    for result in &results {
        let (known, allowed) = match result.name() {
            "twin 1000 #2" => (Some(3000.0), OVERHEAD),
            name if name.starts_with("long name") => (Some(1000.0), OVERHEAD),
            "reads inside 100000" => (None, 1000.0),
            // The runtime is not optimized.
            "async sleep 1000000" => (None, 100_000.0),
            _ => (None, OVERHEAD),
        };
        assert!(
            (0.0..allowed).contains(&excess(result, known)),
            "{}: {run:#?}",
            result.name()
        );
    }
    let iterations: u64 = run.row("long 300000000")[3].parse().unwrap();
    assert!(iterations < 10, "{run:#?}");
}

fn an_unclear_benchmark_gets_a_reason_and_no_figure() {
    let (run, results) = unusual("unusual", &["unclear"]);
    let run = run
        .exits(1)
        .notes("calls `iter` twice")
        .notes("the routine of `iter_custom`");
    assert_eq!(run.row("unclear: twice")[1], "no value");
    assert_eq!(
        Vec::from_iter(results.iter().map(|it| it.unfinished().is_some())),
        [true; 2]
    );
}

fn a_panic_in_a_groups_set_up_fails_and_says_what_is_lost() {
    let arguments = [
        "--bench=unusual",
        "-b=twin 1000",
        "-b=unclear",
        "--skip=usual",
    ];
    let (run, results) = count_with(".", &arguments, Some("SET_UP_FAILS"));
    (run.exits(1).notes("no data")).notes("any after `async sleep 1000000` are lost");
    let outcomes = results
        .iter()
        .map(|it| (it.name(), it.unfinished().is_some()));
    assert_eq!(
        Vec::from_iter(outcomes),
        [("twin 1000", false), ("target unusual", true)]
    );
}

fn pools_threads_and_children_are_counted() {
    let (run, results) = unusual("threads", &[]);
    let run = run.exits(0);
    assert_eq!(results.len(), 3, "{run:#?}");
    for result in &results {
        assert!((0.0..5e6).contains(&excess(result, None)), "{run:#?}");
    }
}
