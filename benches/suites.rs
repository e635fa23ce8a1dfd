//! `pmcount bench` beside `cargo bench`, once both have built a project.
//!
//! `cargo bench --features cli --bench suites -- FOLDER...`

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

fn main() {
    let given = env::args().skip(1).filter(|it| it != "--bench");
    let folders = Vec::from_iter(given.map(PathBuf::from).filter(|it| it.is_dir()));
    if folders.is_empty() {
        return println!("suites: name the folder of a Cargo project that has benchmarks");
    }
    println!(
        "project                   cargo bench s  pmcount bench s  ratio  with one job s  ratio"
    );
    for folder in folders {
        let baselines = tempfile::tempdir().unwrap();
        let seconds = |program: &str, arguments: &[&str]| {
            let mut command = Command::new(program);
            command.arg("bench").args(arguments).current_dir(&folder);
            command.env("CRITERION_HOME", baselines.path());
            let start = Instant::now();
            let output = command.stdout(Stdio::null()).output().unwrap();
            let complaints = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "{complaints}");
            start.elapsed().as_secs_f64()
        };
        let (cargo, pmcount) = (env!("CARGO"), env!("CARGO_BIN_EXE_pmcount"));
        seconds(cargo, &["--no-run"]);
        let timed = seconds(cargo, &[]);
        seconds(pmcount, &[]);
        let [all, one] = [&[][..], &["--jobs=1"]].map(|jobs| seconds(pmcount, jobs));
        println!(
            "{:24} {timed:14.1} {all:16.2} {:6.0} {one:15.2} {:6.0}",
            folder.file_name().unwrap_or_default().display(),
            timed / all,
            timed / one
        );
    }
}
