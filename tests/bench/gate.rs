//! Comparing with a base.

use std::collections::BTreeSet;
use std::fs;

use support::Test;
use support::folder::Run;

use crate::project::{LIBRARY, Project, bench_in, command, trials};

const PAGE: &str = include_str!("../../docs/ci.md");

pub fn tests() -> Vec<Test> {
    trials![
        the_workflow_passes_a_comment_and_names_the_inlined_function_of_a_slowdown,
        a_base_is_counted_once_and_the_repository_is_left_alone,
        a_slowdown_with_no_more_instructions_fails_and_names_its_cause,
        counts_depend_on_no_path_filter_or_variable,
        a_slowdown_in_a_library_names_the_function_that_calls_it,
        cargos_options_choose_what_is_counted,
        rare_costs_and_other_threads_fail_the_gate_and_their_noise_does_not,
        inlining_moves_no_cost_between_functions,
        shares_gate_together_what_one_run_would,
        a_base_has_its_submodules_and_the_packages_beside_it,
    ]
}

/// The function in the first row that has one.
fn first_function(text: &str) -> &str {
    let mut words = text.split([' ', '`', '\n']);
    words.find(|it| it.contains("::")).unwrap_or(text)
}

fn the_workflow_passes_a_comment_and_names_the_inlined_function_of_a_slowdown() {
    let step = PAGE
        .lines()
        .find_map(|it| it.trim().strip_prefix("run: pmcount"))
        .unwrap();
    assert!(
        PAGE.contains("shell: bash")
            && PAGE.contains("cargo install pmcount --locked --features cli")
    );
    let project = Project::new();
    let pull_request = || {
        project.commit();
        let summary = project.outside.write("summary", "");
        // GitHub runs a step with these options if its shell is `bash`.
        let mut shell = command("bash", &project.root);
        shell.args([
            "-eo",
            "pipefail",
            "-c",
            &format!("\"$0\" {step}"),
            env!("CARGO_BIN_EXE_pmcount"),
        ]);
        let run = Run::of(shell.env("GITHUB_STEP_SUMMARY", &summary));
        (run, fs::read_to_string(summary).unwrap())
    };

    project.write("src/lib.rs", &format!("// A comment.\n{LIBRARY}"));
    let (run, summary) = pull_request();
    run.exits(0);
    assert!(
        summary.contains("**Passed") && summary.contains("2 of 2 unchanged"),
        "{summary}"
    );

    project.slow_down();
    let (run, summary) = pull_request();
    run.exits(3);
    assert!(
        first_function(&summary).starts_with("small::checksum"),
        "{summary}"
    );
}

fn a_slowdown_with_no_more_instructions_fails_and_names_its_cause() {
    let suite = |stride: usize, bytes: usize| {
        format!(
            "#[bench] fn stride(b: &mut test::Bencher) {{
                const N: usize = 1 << 20;
                let (data, stride) = (Vec::from_iter(0..N as u64), test::black_box({stride}));
                b.iter(|| (0..N / 64).map(|i| data[i * stride % N]).sum::<u64>());
            }}
            #[bench] fn zeroed(b: &mut test::Bencher) {{
                let size = test::black_box({bytes});
                b.iter(|| {{
                    let mut buffer = vec![0_u8; size];
                    (0..16).for_each(|i| buffer[i * (size / 16)] = 1);
                    test::black_box(&buffer);
                }});
            }}"
        )
    };
    let project = Project::new();
    project.write_suite(&suite(3, 64 << 10));
    project.commit();
    project.write_suite(&suite(4099, 64 << 20));
    let run = project.gate(&["--skip=shout"]).exits(3);
    let run = run.prints("2 figures rose by more than 16%+50");
    let run = run
        .prints("rose most is cache misses")
        .prints("rose most is page faults");
    assert!(
        first_function(&run.stdout).starts_with("suite::"),
        "{}",
        run.stdout
    );
    project
        .gate(&[
            "--max-increase",
            "cycles-modelled:u=100000%",
            "--skip=shout",
        ])
        .exits(0);
}

fn a_base_is_counted_once_and_the_repository_is_left_alone() {
    let project = Project::new();
    let log = project.outside.path("log");
    let logging = format!(
        r#"use std::{{hash::BuildHasher, io::Write}};
        fn main() {{
            let log = std::fs::File::options().append(true).create(true).open({log:?});
            writeln!(log.unwrap(), "{{}}", std::hash::RandomState::new().hash_one(0)).unwrap()
        }}"#
    );
    // Builds whose random bytes were fixed would count as one.
    let builds = || BTreeSet::from_iter(fs::read_to_string(&log).unwrap().lines()).len();
    project.write("build.rs", &logging);
    project.commit();
    project.slow_down();
    project
        .shell("git add src && cargo generate-lockfile && echo >untracked")
        .exits(0);
    let before = project.state();

    project.gate(&[]).exits(3);
    assert_eq!(builds(), 2);
    project
        .shell("ls target/CACHEDIR.TAG target/pmcount/*/CACHEDIR.TAG")
        .exits(0);
    // The base was built last, and Cargo would take that build for the working tree's.
    project.gate(&[]).exits(3);
    project.gate(&["shout"]).exits(0);
    assert_eq!(builds(), 3);
    assert_eq!(project.state(), before);

    project.commit();
    project.gate(&[]).exits(0).prints("2 of 2 unchanged");
}

fn counts_depend_on_no_path_filter_or_variable() {
    let project = Project::at("a");
    let whole = project.bench(&[]).exits(0);
    let unmodelled = project.bench(&["-e", "instructions-translated:u"]).exits(0);
    for name in ["pack", "shout"] {
        assert_eq!(whole.row(name)[1], unmodelled.row(name)[1]);
    }
    for (path, length) in [
        ("abcd", 1),
        ("a path/with/some more/in it", 3001),
        (&"long/".repeat(50), 13),
    ] {
        let project = Project::at(path);
        let mut bench = bench_in(&project.root, &["shout"]);
        let one = Run::of(bench.env("PADDING", "-".repeat(length))).exits(0);
        assert_eq!(one.row("shout"), whole.row("shout"), "{path}");
    }
}

fn a_slowdown_in_a_library_names_the_function_that_calls_it() {
    let project = Project::new();
    let copying = "drop(std::hint::black_box(bytes.to_vec()));\n    bytes.iter()";
    project.write("src/lib.rs", &LIBRARY.replace("bytes.iter()", copying));
    let run = project.gate(&["pack"]).exits(3).prints("malloc");
    assert_eq!(first_function(&run.stdout), "small::checksum", "{run:#?}");
}

fn cargos_options_choose_what_is_counted() {
    let project = Project::new();
    let manifest = "[package]\nname = 'member'\nedition = '2024'\n[features]\nmore = []\n";
    project.write("member/Cargo.toml", manifest);
    project.write(
        "member/src/lib.rs",
        r#"#![feature(test)]
        extern crate test;
        #[cfg(feature = "more")] #[bench] fn more(b: &mut test::Bencher) { b.iter(|| 1) }
        #[bench] fn sum(b: &mut test::Bencher) { b.iter(|| (0..test::black_box(99_u32)).sum::<u32>()) }"#,
    );
    let workspace = r"printf '[workspace]\nmembers = [\042member\042]\n[profile.bench]\nstrip = true\n' >>Cargo.toml";
    project.shell(workspace).exits(0);
    let rows = |arguments: &[&str]| project.bench(arguments).exits(0).stdout.lines().count() - 1;
    assert_eq!(rows(&[]), 2);
    assert_eq!(rows(&["--workspace"]), 3);
    assert_eq!(rows(&["-p", "member", "--features", "more"]), 2);

    let figures = |profile| {
        let events = "instructions-translated:u,branches-translated:u";
        let run = project
            .bench(&[
                "--manifest-path=member/Cargo.toml",
                "--profile",
                profile,
                "-e",
                events,
            ])
            .exits(0);
        [1, 2].map(|at| run.row("sum")[at].replace(',', "").parse::<f64>().unwrap())
    };
    let ([optimized, _], [instructions, branches]) = (figures("bench"), figures("dev"));
    assert!(optimized < 99.0 && 99.0 < branches && branches < instructions);
}

fn rare_costs_and_other_threads_fail_the_gate_and_their_noise_does_not() {
    const MORE: &str = "
fn spin(turns: u64) { (0..turns).for_each(|it| _ = test::black_box(it)) }
#[bench] fn more_rare(b: &mut test::Bencher) {
    let mut calls = 0;
    b.iter(|| { calls += 1; spin(if calls % 500 == 0 { 10_000 * FACTOR } else { 10 }) })
}
#[bench] fn more_racing(b: &mut test::Bencher) {
    b.iter(|| {
        let thread = std::thread::spawn(|| spin(5_000_000 * FACTOR));
        while !thread.is_finished() { std::thread::yield_now() }
    })
}";
    let project = Project::new();
    project.write_suite(&MORE.replace("FACTOR", "1"));
    project.commit();
    project.gate(&["more"]).exits(0);
    project.write_suite(&MORE.replace("FACTOR", "10"));
    // Whether the cycles fail apart from the instructions depends on how often the waiting thread yields.
    let run = project.gate(&["more"]).exits(3);
    run.prints("more_racing, instructions-translated:u: the functions that rose most")
        .prints("more_rare, instructions-translated:u: the functions that rose most");
}

fn inlining_moves_no_cost_between_functions() {
    let project = Project::new();
    project.write(
        "src/lib.rs",
        &LIBRARY
            .replace("always", "never")
            .replace("as u32)", "as u32 * 3 % 7)"),
    );
    let changes = project
        .gate(&["pack", "--json", "--by-function"])
        .exits(3)
        .json();
    let functions = &changes["events"][0]["changes"][0]["functions"]["list"];
    let largest = &functions[0];
    assert!(
        largest["name"]
            .as_str()
            .is_some_and(|it| it.starts_with("small::checksum")),
        "{changes}"
    );
    assert!(largest["old"].as_f64() > Some(200.0), "{changes}");
}

fn shares_gate_together_what_one_run_would() {
    let project = Project::new();
    project.slow_down();
    // This one comes first, and so shifts the others among the shares.
    project.write_suite("#[bench] fn added(b: &mut test::Bencher) { b.iter(|| 1) }");
    project.shell("mkdir ../old ../new").exits(0);
    let statuses = [1, 2, 3, 4].map(|share| {
        let [old, new] = ["old", "new"].map(|it| format!("--output=../{it}/{share}.json"));
        let share = format!("--partition=count:{share}/4");
        project
            .gate(&[&share, &old, &new, "--max-increase=shout=5%"])
            .status
            .unwrap()
    });
    assert_eq!(statuses, [0, 3, 0, 0]);
    let mut diff = command(env!("CARGO_BIN_EXE_pmcount"), &project.outside.path(""));
    let together = Run::of(diff.args(["diff", "old", "new", "--max-increase=1%"])).exits(3);
    assert_eq!(together.row("added").last(), Some(&"new"));
    assert!(
        first_function(&together.stdout).starts_with("small::checksum"),
        "{together:#?}"
    );
}

fn a_base_has_its_submodules_and_the_packages_beside_it() {
    let (project, inner) = (Project::new(), Project::new());
    project.write(
        "../beside/Cargo.toml",
        "[package]\nname = 'beside'\nedition = '2024'\n",
    );
    project.write("../beside/src/lib.rs", "");
    project.write("src/lib.rs", "include!(\"../inner/src/lib.rs\");");
    let add = format!(
        "git -c protocol.file.allow=always submodule --quiet add {:?} inner
         printf '[dependencies]\\nbeside.path = \"../beside\"\\n' >>Cargo.toml",
        inner.root
    );
    project.shell(&add).exits(0);
    project.commit();
    project
        .shell("sed -i 's/as u32)/as u32 * 3 % 7)/' inner/src/lib.rs")
        .exits(0);
    project.gate(&[]).exits(3).prints("1 of 2 unchanged");
}
