//! The executables that the tests start, in a folder that an ordinary user can reach.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use support::cargo;
use support::folder::Run;
use tempfile::TempDir;

/// A folder with `pmcount`, `probe`, `maps` and `maps-static`.
pub fn build() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    fs::copy(env!("CARGO_BIN_EXE_pmcount"), path("pmcount")).unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernel/cli/run/probe.rs");
    Run::of(
        Command::new("rustc")
            .args(["--edition=2024", source, "-o"])
            .arg(path("probe")),
    )
    .exits(0);

    // Cargo gives both builds one path, so the ordinary one goes last.
    let mut link_statically = cargo!().command("rustc");
    link_statically.args(["--release", "--example=maps", "--message-format=json"]);
    let built = Run::of(link_statically.args(["--", "-Ctarget-feature=+crt-static"])).exits(0);
    let messages = built
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let mut executables = messages.filter_map(|it| it["executable"].as_str().map(PathBuf::from));
    fs::copy(executables.next_back().unwrap(), path("maps-static")).unwrap();
    fs::copy(cargo!().executable("example", "maps"), path("maps")).unwrap();
    folder
}

pub fn put_on_path(folder: &TempDir, test: &mut Command) {
    let search = format!("{}:{}", folder.path().display(), env::var("PATH").unwrap());
    test.env("PATH", search);
}

/// `pmcount run OPTIONS -- sh -c SCRIPT`.
pub fn steadied(options: &str, script: &str) -> Command {
    let mut command = Command::new("pmcount");
    command
        .arg("run")
        .args(options.split_whitespace())
        .args(["--", "sh", "-c", script]);
    command
        .current_dir("/")
        .env_remove("MALLOC_CONF")
        .env_remove("_RJEM_MALLOC_CONF");
    command
}

pub fn run(options: &str, script: &str) -> Run {
    Run::of(&mut steadied(options, script))
}
