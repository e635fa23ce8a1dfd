//! Benchmarks that fail, and projects that cannot be counted.

use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use support::Test;
use support::folder::{Folder, Run};

use crate::project::{Project, bench_in, trials};

pub fn tests() -> Vec<Test> {
    trials![
        a_benchmark_that_fails_loses_only_its_own_result,
        an_unknown_harness_is_named_and_passes_no_gate,
        a_benchmark_that_times_nothing_is_named_and_left_out,
        a_benchmark_finds_nothing_that_an_earlier_one_left,
        mistakes_get_errors_that_name_them,
        a_run_that_is_killed_leaves_nothing_running_or_changed,
    ]
}

fn a_benchmark_that_fails_loses_only_its_own_result() {
    let project = Project::new();
    project.write_suite(
        r#"
#[bench] fn bad_panics(b: &mut test::Bencher) { b.iter(|| assert!(test::black_box(false), "out of ink")) }
#[bench] fn bad_crashes(b: &mut test::Bencher) { b.iter(|| std::process::abort()) }
#[bench] fn bad_exits(b: &mut test::Bencher) { b.iter(|| std::process::exit(0)) }
#[bench] fn hangs(b: &mut test::Bencher) { b.iter(|| loop { std::thread::park() }) }
#[bench] fn talks(b: &mut test::Bencher) { println!("chatter"); b.iter(|| 1) }
"#,
    );
    let run = project.bench(&["--skip=hangs"]).exits(1);
    let run = run
        .notes("`bad_panics` (small/suite) failed")
        .notes("out of ink")
        .notes("SIGABRT");
    assert!(
        !run.stderr.contains("chatter") && !run.stdout.contains("chatter"),
        "{run:#?}"
    );
    for name in [
        "bad_panics",
        "bad_crashes",
        "bad_exits",
        "pack",
        "shout",
        "talks",
    ] {
        assert_eq!(
            run.row(name)[1] == "no value",
            name.starts_with("bad"),
            "{run:#?}"
        );
    }
    project
        .bench(&["hangs", "--timeout=1"])
        .exits(1)
        .notes("had not finished after 1 s");
    // The new benchmarks have moved the data that `shout` reads.
    project
        .gate(&["--skip=hangs", "--skip=shout"])
        .exits(1)
        .notes("out of ink");
    project
        .bench(&["--skip=hangs", "--base=HEAD"])
        .exits(1)
        .notes("benchmarks failed");
}

fn an_unknown_harness_is_named_and_passes_no_gate() {
    let project = Project::new();
    project.write(
        "benches/by-hand.rs",
        "fn main() { std::fs::write(\"ran\", \"\").unwrap() }",
    );
    project
        .shell("printf '[[bench]]\\nname = \"by-hand\"\\nharness = false\\n' >>Cargo.toml")
        .exits(0);
    project.commit();
    let reason = "cannot count `target by_hand` (small/by_hand): its harness is none of";
    project.bench(&[]).exits(0).notes(reason);
    project.gate(&[]).exits(1).notes(reason);
    project.gate(&["--skip", "hand"]).exits(1);
    project.gate(&["--skip", "target by_hand"]).exits(0);
    assert!(!project.root.join("ran").exists());
}

fn a_benchmark_that_times_nothing_is_named_and_left_out() {
    let project = Project::new();
    project.write_suite("#[bench] fn idle(_: &mut test::Bencher) {}");
    project.commit();
    let run = project.gate(&[]).exits(0).prints("2 of 2 unchanged");
    run.notes("left out `idle` (small/suite)");
}

fn a_benchmark_finds_nothing_that_an_earlier_one_left() {
    let project = Project::new();
    let ids = project.outside.path("ids");
    project.write_suite(&format!(
        r#"use std::{{env::temp_dir, fs, process::Command}};
        #[bench] fn left_1_file(b: &mut test::Bencher) {{ fs::write(temp_dir().join("x"), "").unwrap(); b.iter(|| 1) }}
        #[bench] fn left_2_none(b: &mut test::Bencher) {{ assert!(!temp_dir().join("x").exists()); b.iter(|| 1) }}
        #[bench] fn left_3_child(b: &mut test::Bencher) {{
            fs::write({ids:?}, Command::new("sleep").arg("60").spawn().unwrap().id().to_string()).unwrap();
            b.iter(|| 1)
        }}
        #[bench] fn left_4_none(b: &mut test::Bencher) {{
            let status = format!("/proc/{{}}/status", fs::read_to_string({ids:?}).unwrap());
            assert!(!fs::read_to_string(status).is_ok_and(|it| it.contains("(sleeping)")));
            b.iter(|| 1)
        }}"#
    ));
    let run = Run::of(&mut bench_in(&project.root, &["left_", "--jobs=1"]));
    run.exits(0).prints("left_2_none").prints("left_4_none");
}

fn mistakes_get_errors_that_name_them() {
    let project = Project::new();
    let refuses = |arguments: &[&str], words| drop(project.bench(arguments).exits(1).notes(words));
    refuses(&["--base=nowhere"], "there is no commit `nowhere`");
    refuses(&["--commits=HEAD"], "`HEAD` is no range");
    refuses(&["--commits=HEAD..HEAD"], "has no commits");
    refuses(&["--max-increase=1%"], "need --base");
    refuses(&["-e", "page-faults"], "cannot count `page-faults:u`");
    refuses(&["-o", "no/folder.json"], "cannot write");
    refuses(&["nothing"], "`nothing` matches none of the 2 benchmarks");
    project
        .bench(&["--partition=count:0/2"])
        .exits(2)
        .notes("M from 1 to N");

    project.write_suite("fn broken() -> u8 {}");
    refuses(&[], "error[E0308]");
    project.commit();
    project.write_suite("");
    refuses(&["--base=HEAD"], "cannot build the base (HEAD)");

    project.shell("rm -rf benches .git").exits(0);
    refuses(&[], "there are no benchmarks here");
    refuses(&["--base=HEAD"], "--base needs a git repository");
    Run::of(&mut bench_in(&Folder::new().path(""), &[]))
        .exits(1)
        .notes("Cargo.toml");
}

fn a_run_that_is_killed_leaves_nothing_running_or_changed() {
    let project = Project::new();
    let file = project.outside.path("ids");
    project.write_suite(&format!(
        r#"#[bench] fn hangs(_: &mut test::Bencher) {{
            let status = std::fs::read_to_string(format!("/proc/{{}}/stat", std::os::unix::process::parent_id()));
            let pmcount = status.unwrap().rsplit(") ").next().unwrap().split(' ').nth(1).unwrap().to_owned();
            std::fs::write({file:?}, format!("{{}} {{pmcount}}\n", std::process::id())).unwrap();
            loop {{ std::thread::park() }}
        }}"#
    ));
    // Only the base hangs, so the run is killed while that is on the stage.
    project.commit();
    project.write_suite("#[bench] fn hangs(b: &mut test::Bencher) { b.iter(|| 1) }");
    project.slow_down();
    project.shell("cargo generate-lockfile").exits(0);
    let before = project.state();
    let wait_until = |condition: &mut dyn FnMut() -> bool| {
        let mut tries = (0..6_000).inspect(|_| thread::sleep(Duration::from_millis(50)));
        assert!(tries.any(|_| condition()));
    };
    let mut run = bench_in(&project.root, &["hangs", "--base=HEAD"]);
    let mut run = run.stderr(Stdio::null()).spawn().unwrap();
    wait_until(&mut || {
        assert_eq!(run.try_wait().unwrap(), None);
        fs::read_to_string(&file).is_ok_and(|it| it.ends_with('\n'))
    });
    let ids = fs::read_to_string(&file).unwrap();
    let (benchmark, pmcount) = ids.split_once(' ').unwrap();
    project.shell(&format!("kill -KILL {pmcount}")).exits(0);
    run.wait().unwrap();
    let status = format!("/proc/{benchmark}/status");
    wait_until(&mut || {
        fs::read_to_string(&status)
            .ok()
            .is_none_or(|it| it.contains("zombie"))
    });
    assert_eq!(project.state(), before);
    project.gate(&["pack"]).exits(3);
}
