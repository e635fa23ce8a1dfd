//! `pmcount bench` beside `cargo bench`, on projects that are built already.
//!
//! `cargo bench --features cli --bench suites -- [FOLDER]...`. With no folder, it takes the tests' own
//! criterion suite.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

const OWN_SUITE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/bench/suites/packages/criterion-7"
);
/// The tests' suite has a group that asks for an hour.
const ALL_BUT_THE_GROUP: [&[&str]; 2] = [&["--", "^[^g]"], &["--skip", "group/"]];

fn main() {
    let given = Vec::from_iter(
        env::args()
            .skip(1)
            .filter(|it| it != "--bench")
            .map(PathBuf::from),
    );
    let (folders, [for_cargo, for_pmcount]) = match given.is_empty() {
        true => (vec![OWN_SUITE.into()], ALL_BUT_THE_GROUP),
        false => (given, [&[][..]; 2]),
    };
    println!(
        "project                   cargo bench s  pmcount bench s  ratio  with one job s  ratio"
    );
    for folder in folders {
        let baselines = tempfile::tempdir().unwrap();
        let seconds = |program: &str, arguments: &[&[&str]]| {
            let mut command = Command::new(program);
            command
                .arg("bench")
                .args(arguments.concat())
                .current_dir(&folder);
            command
                .env("CRITERION_HOME", baselines.path())
                .stdout(Stdio::null());
            let start = Instant::now();
            let output = command.output().unwrap();
            assert!(
                output.status.success(),
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
            start.elapsed().as_secs_f64()
        };
        let (cargo, pmcount) = (env!("CARGO"), env!("CARGO_BIN_EXE_pmcount"));
        seconds(cargo, &[&["--no-run"]]);
        seconds(pmcount, &[for_pmcount]);
        let timed = seconds(cargo, &[for_cargo]);
        let [all, one] =
            [&[][..], &["--jobs=1"]].map(|jobs| seconds(pmcount, &[for_pmcount, jobs]));
        println!(
            "{:24} {timed:14.1} {all:16.2} {:6.0} {one:15.2} {:6.0}",
            folder.file_name().unwrap_or_default().display(),
            timed / all,
            timed / one
        );
    }
}
