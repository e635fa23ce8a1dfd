//! The executables of this package's examples, benchmarks and tests.

use std::path::PathBuf;
use std::process::Command;

/// Cargo, with the features that this test was built with, so that nothing is built twice.
pub fn command(subcommand: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([subcommand, "--quiet", "--offline"]);
    cargo.args(["--features", env!("PMCOUNT_BUILD_FEATURES")]);
    cargo.arg(concat!("--manifest-path=", env!("CARGO_MANIFEST_PATH")));
    cargo
}

/// Asking Cargo makes sure that it is there and fresh, however the test was started. `kind` is
/// `example`, `bench` or `test`.
pub fn executable(kind: &str, name: &str) -> PathBuf {
    executable_in("release", kind, name)
}

pub fn executable_in(profile: &str, kind: &str, name: &str) -> PathBuf {
    let mut cargo = command("build");
    cargo.args([
        &format!("--profile={profile}"),
        "--message-format=json",
        &format!("--{kind}={name}"),
    ]);
    let output = cargo.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let mut messages = messages.map(Result::<serde_json::Value, _>::unwrap);
    let built = messages.find(|it| it["target"]["name"] == name && it["executable"].is_string());
    built.unwrap()["executable"].as_str().unwrap().into()
}
