//! The walk of docs/profiling.md, with the example compiler.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use pmcount::profile::Profile;
use support::cargo;

use crate::common::{Folder, Run};

const TRANSLATED: &str = "instructions-translated:u";

static COMPILER: LazyLock<PathBuf> = LazyLock::new(|| cargo!().executable("example", "compiler"));

fn compiler(folder: &Folder) -> Command {
    let mut command = Command::new(&*COMPILER);
    command
        .current_dir(folder.path(""))
        .env_remove("PMCOUNT_PROFILE");
    command
}

fn record(folder: &Folder, file: &str, arguments: &[&str]) -> Run {
    let variables = [("PMCOUNT_PROFILE", file), ("PMCOUNT_EVENT", TRANSLATED)];
    Run::of(compiler(folder).envs(variables).args(arguments)).exits(0)
}

fn self_counts(folder: &Folder, file: &str) -> BTreeMap<String, u64> {
    let report = folder.run(["report", "--json", file]).exits(0).json();
    let count = |span: &serde_json::Value| {
        let label = span["label"].as_str().unwrap().to_owned();
        (label, span["self"][TRANSLATED].as_u64().unwrap())
    };
    report["spans"]
        .as_array()
        .unwrap()
        .iter()
        .map(count)
        .collect()
}

/// By the thread's name, as threads start in any order.
fn intervals(folder: &Folder, file: &str) -> BTreeMap<String, Vec<Option<u64>>> {
    let mut profile = Profile::open(folder.path(file)).unwrap();
    let mut intervals = BTreeMap::<_, Vec<_>>::new();
    while let Some(record) = profile.next_record().unwrap() {
        let (thread, interval) = (record.thread(), record.interval()[0]);
        let name = profile.threads()[thread].name().unwrap().to_owned();
        intervals.entry(name).or_default().push(interval);
    }
    intervals
}

#[test]
#[cfg_attr(not(linux_x86_64), ignore = "translation needs x86-64 Linux")]
fn the_gate_catches_the_planted_regression_in_its_query() {
    let folder = Folder::new();
    let printed = record(&folder, "old.pmprof", &[])
        .prints("pairs1 = 5\n")
        .stdout;
    record(&folder, "a-second-run-with-a-longer-name.pmprof", &[]);
    assert_eq!(
        record(&folder, "new.pmprof", &["--regress"]).stdout,
        printed
    );

    let old = self_counts(&folder, "old.pmprof");
    assert!(
        old.keys()
            .eq(["check", "compile", "evaluate", "index", "parse", "resolve"])
    );
    let again = "a-second-run-with-a-longer-name.pmprof";
    assert_eq!(self_counts(&folder, again), old);
    let by_thread = intervals(&folder, "old.pmprof");
    assert!(
        by_thread
            .keys()
            .eq(["main", "worker-0", "worker-1", "worker-2"])
    );
    assert_eq!(intervals(&folder, again), by_thread);
    let stepping = [
        ("PMCOUNT_PROFILE", "stepped.pmprof"),
        ("PMCOUNT_EVENT", "instructions-stepped:u"),
    ];
    Run::of(compiler(&folder).envs(stepping)).exits(0);
    assert_eq!(intervals(&folder, "stepped.pmprof"), by_thread);
    folder
        .run(["diff", "old.pmprof", again, "--max-increase", "0"])
        .exits(0);

    let new = self_counts(&folder, "new.pmprof");
    assert!(
        old.keys()
            .filter(|label| new[*label] != old[*label])
            .eq(["resolve"])
    );
    let gate = ["diff", "old.pmprof", "new.pmprof", "--max-increase", "1%"];
    folder.run(gate).exits(3).prints("resolve");
    let diff = folder.run(gate.iter().chain(&["--json"])).exits(3).json();
    let changes = diff["events"][0]["changes"].as_array().unwrap().iter();
    let failures = changes.filter(|change| change["outcome"] == "exceeded");
    assert!(
        failures.map(|change| &change["label"]).eq(["resolve"]),
        "{diff:#}"
    );

    folder
        .run(["report", "--by-argument", "old.pmprof"])
        .exits(0)
        .prints("gcd0");
}

fn compile(source: &str) -> Run {
    Run::of(compiler(&Folder::with("m", source)).arg("m"))
}

#[test]
fn the_compiler_evaluates_constants() {
    let source = "
        const a = 2 + 3 * 4 - 10 / 2 - 1; # 8
        const b = power(2, a) == 256;
        fn power(x: int, n: int): int = if n < 1 then one() else x * power(x, n - 1);
        fn one(): int = 1;";
    assert_eq!(compile(source).exits(0).stdout, "a = 8\nb = true\n");
}

#[test]
fn the_compiler_says_what_is_wrong_and_where() {
    let deep = format!("const a = {}1;", "(".repeat(100_000));
    let long = format!("const a = {}1;", "1+".repeat(100_000));
    let cases = [
        (
            "const a = é;",
            "m:1:11: error at `é`: this character has no meaning",
        ),
        ("a", "expected `fn` or `const`"),
        ("const a = 1", "at the end: expected `;`"),
        ("const a = (1;", "expected `)`"),
        (
            "const a = 1;\nconst a = 2;",
            "m:2:7: error at `a`: this name is already",
        ),
        ("const a = b; const c = a;", "`b`: this name is not defined"),
        ("const a = 1 + true;", "expected int, found bool"),
        ("fn f(): int = f(1);", "expected 0 argument(s), found 1"),
        ("fn f(): int = f;", "must be called"),
        ("const a = b; const b = a;", "depends on itself"),
        ("const a = f(); fn f(): int = a;", "depends on itself"),
        ("const a = 1 % 0;", "division by zero"),
        ("const a = 9223372036854775807 + 1;", "does not fit"),
        ("const a = f(); fn f(): int = f();", "nested more than"),
        (&deep, "nested more than"),
        (&long, "nested more than"),
    ];
    for (source, message) in cases {
        let run = compile(source).exits(1).notes(message);
        assert_eq!(run.stderr.lines().count(), 1, "{run:?}");
    }
}
