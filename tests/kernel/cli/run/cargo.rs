//! Cargo and its tools get real random bytes, and the programs that it runs get fixed ones.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use support::folder::{Folder, Run};
use support::needs::Need;
use support::{Test, host_trial};

const MANIFEST: &str = r#"
[package]
name = "suite"
edition = "2021"

[[bench]]
name = "first"
path = "first.rs"
harness = false

[[bin]]
name = "second"
path = "second.rs"
bench = false

[workspace]
"#;
const PROGRAM: &str = r#"
use std::hash::BuildHasher;
use std::io::Write;
use std::process::Command;

fn main() {
    let hash = std::hash::RandomState::new().hash_one(0);
    let name = std::env::args().nth(1).filter(|it| it != "--bench");
    let name = name.as_deref().unwrap_or(env!("CARGO_CRATE_NAME"));
    let mut log = std::fs::File::options().append(true).open(env!("LOG")).unwrap();
    log.write_all(format!("{name} {hash}\n").as_bytes()).unwrap();
    // As criterion starts `cargo metadata`. The program stands in for Cargo, to show what that gets.
    if name == "first" {
        let cargo = concat!(env!("LOG"), ".bin/cargo");
        std::fs::copy(std::env::current_exe().unwrap(), cargo).unwrap();
        assert!(Command::new(cargo).arg("inner-cargo").status().unwrap().success());
    }
}
"#;
const WRAPPER: &str = "#!/bin/sh\necho rustc $(mktemp -u) >> \"$LOG\"\nexec \"$@\"\n";

pub fn tests() -> Vec<Test> {
    let test = host_trial(
        "only_what_cargo_runs_is_fixed",
        only_what_cargo_runs_is_fixed,
    );
    vec![test.needing(Need::SeccompFilters)]
}

fn only_what_cargo_runs_is_fixed() {
    let folder = Folder::with("Cargo.toml", MANIFEST);
    for file in ["build.rs", "first.rs", "second.rs"] {
        folder.write(file, PROGRAM);
    }
    folder.write("wrapper", WRAPPER);
    fs::create_dir(folder.path("log.bin")).unwrap();
    let run = |script: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pmcount"));
        command.args([
            "run",
            "--portable",
            "--",
            "timeout",
            "300",
            "sh",
            "-ec",
            script,
        ]);
        command
            .current_dir(folder.path(""))
            .env("CARGO", env!("CARGO"));
        command.env("CARGO_TARGET_DIR", folder.path("target"));
        command.env("RUSTC_WRAPPER", folder.path("wrapper"));
        Run::of(command.env("LOG", folder.write("log", "")))
            .exits(0)
            .notes("build scripts got real random bytes");
        let mut values = BTreeMap::<String, BTreeSet<String>>::new();
        for line in fs::read_to_string(folder.path("log")).unwrap().lines() {
            let (name, value) = line.split_once(' ').unwrap();
            values.entry(name.into()).or_default().insert(value.into());
        }
        values
    };
    let both = "$CARGO bench --offline; $CARGO run --offline --release";
    let fresh = format!("chmod +x wrapper; rm -rf target; {both}");
    let [one, other, built] = [&fresh, &fresh, both].map(run);
    assert!(one["rustc"].is_disjoint(&other["rustc"]));
    for real in ["build_script_build", "inner-cargo"] {
        assert!(one[real].is_disjoint(&other[real]), "{real}");
    }
    for name in ["first", "second"] {
        assert_eq!([&other[name], &built[name]], [&one[name]; 2], "{name}");
    }
    assert_ne!(one["first"], one["second"]);
}
