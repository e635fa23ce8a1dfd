//! The executables of pmcount's examples, benchmarks and tests.

use std::path::PathBuf;
use std::process::Command;

/// [`Cargo`] with the features that the caller was built with, so that nothing is built twice.
#[macro_export]
macro_rules! cargo {
    () => {
        $crate::cargo::Cargo {
            manifest: env!("CARGO_MANIFEST_PATH"),
            features: env!("PMCOUNT_BUILD_FEATURES"),
        }
    };
}

pub struct Cargo {
    pub manifest: &'static str,
    pub features: &'static str,
}

impl Cargo {
    pub fn command(&self, subcommand: &str) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args([subcommand, "--quiet", "--offline"]);
        cargo.args(["--features", self.features]);
        cargo.args(["--manifest-path", self.manifest]);
        cargo
    }

    /// Asking Cargo makes sure that it is there and fresh, however the test was started. `kind` is
    /// `example`, `bench` or `test`.
    pub fn executable(&self, kind: &str, name: &str) -> PathBuf {
        self.executable_in("release", kind, name)
    }

    pub fn executable_in(&self, profile: &str, kind: &str, name: &str) -> PathBuf {
        let mut messages = self.build(profile, kind, name).into_iter();
        let built =
            messages.find(|it| it["target"]["name"] == name && it["executable"].is_string());
        built.unwrap()["executable"].as_str().unwrap().into()
    }

    /// Cargo's messages, which name the files of the target and of all that it depends on.
    pub fn build(&self, profile: &str, kind: &str, name: &str) -> Vec<serde_json::Value> {
        let mut cargo = self.command("build");
        cargo.args([
            &format!("--profile={profile}"),
            "--message-format=json",
            &format!("--{kind}={name}"),
        ]);
        let output = cargo.output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{errors}");
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        messages.map(Result::unwrap).collect()
    }
}
